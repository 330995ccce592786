#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/prompt.h"

namespace hearth {

constexpr Token no_token = -1;

/// Finds a token by its spelling. It is one flat array, because filling a node-based map would
/// take longer than the rest of start-up.
class TokenIndex {
 public:
  /// `tokens` must outlive the index. Of two that are spelled alike, the first is found.
  explicit TokenIndex(std::span<const std::string> tokens)
      : tokens_(tokens), slots_(std::bit_ceil(tokens.size() * 3 / 2 + 1)) {
    for (Token token = 0; token < std::ssize(tokens); ++token) {
      const uint32_t hash = hash_of(tokens[token]);
      Slot& slot = slots_[probe(tokens[token], hash)];
      if (slot.token == no_token) slot = {hash, token};
    }
  }

  /// The token, or no_token.
  Token find(std::string_view text) const { return slots_[probe(text, hash_of(text))].token; }

 private:
  struct Slot {
    uint32_t hash = 0;
    Token token = no_token;
  };

  static uint32_t hash_of(std::string_view text) { return std::hash<std::string_view>{}(text); }

  // The slot that holds `text`, or the empty one where it belongs.
  size_t probe(std::string_view text, uint32_t hash) const {
    const size_t mask = slots_.size() - 1;
    for (size_t at = hash & mask;; at = (at + 1) & mask) {
      const Slot slot = slots_[at];
      if (slot.token == no_token || (slot.hash == hash && tokens_[slot.token] == text)) return at;
    }
  }

  std::span<const std::string> tokens_;
  std::vector<Slot> slots_;
};

}  // namespace hearth
