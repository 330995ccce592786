#pragma once

#include <cstdint>

namespace hearth {

/// Guesses that were not verified are left out.
struct DraftCounts {
  int64_t drafts = 0;
  int64_t tokens = 0;
  int64_t accepted = 0;

  DraftCounts& operator+=(const DraftCounts& more) {
    drafts += more.drafts;
    tokens += more.tokens;
    accepted += more.accepted;
    return *this;
  }
};

}  // namespace hearth
