#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hearth {

using Token = int32_t;

/// Text that knows where each part came from. Control tokens match only in what the chat template
/// wrote, so one that is typed in a message stays text.
struct Prompt {
  struct Span {
    size_t begin;
    size_t end;
    bool operator==(const Span&) const = default;
  };

  std::string text;
  std::vector<Span> from_messages;  // byte ranges of `text`, in order and not touching
};

}  // namespace hearth
