#pragma once

#include <bitset>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/prompt.h"
#include "text/vocabulary.h"

namespace hearth {

/// Finds the control and user-defined tokens that are written out in a text.
class AddedTokens {
 public:
  struct Match {
    Token token;
    size_t begin, end;  // with the white space that the token swallows
  };

  /// `vocabulary` must outlive this.
  explicit AddedTokens(const Vocabulary& vocabulary);

  /// The leftmost at or after `from`, and of those the longest. A control token that overlaps one
  /// of the ordered `plain` spans does not count.
  std::optional<Match> find(std::string_view text, size_t from,
                            std::span<const Prompt::Span> plain) const;

 private:
  struct Entry {
    std::string_view text;
    Token token;
    bool control;
    bool strips_left;
    bool strips_right;
  };

  const Entry* longest_prefix(std::string_view text, size_t room_for_control) const;

  std::vector<Entry> entries_;  // sorted by text
  std::bitset<256> first_bytes_;
};

}  // namespace hearth
