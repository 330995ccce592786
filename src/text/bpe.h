#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "text/token_index.h"
#include "text/vocabulary.h"

namespace hearth {

/// Byte-pair encoding. A word starts as single symbols, and the best pair of neighbours is joined,
/// the leftmost on a tie, until no pair joins. "Best" is the earliest in the vocabulary's merges
/// or, where it has none, the one whose union has the highest score.
class Bpe {
 public:
  /// `vocabulary` must outlive this.
  explicit Bpe(const Vocabulary& vocabulary);

  /// Appends the tokens of words to a list, reusing its memory from word to word.
  class Encoder;

  /// Whether some token has a space mark after another character, and so spans two words.
  bool has_tokens_across_words() const;

 private:
  static constexpr uint32_t never = std::numeric_limits<uint32_t>::max();

  struct Merge {
    uint32_t rank = never;  // the lowest applies first
    Token result = no_token;
  };
  struct Rule {
    Token left = no_token;
    Token right = no_token;
    Merge merge;
  };

  void add_rules();
  size_t rule_slot(Token left, Token right) const;
  Token find_ordinary(std::string_view text) const;
  Merge merge_by_score(std::string_view text) const;

  const Vocabulary& vocabulary_;
  TokenIndex index_;
  std::vector<Rule> rules_;  // a hash table on (left, right); empty if scores decide
  std::array<Token, 256> byte_tokens_{};
};

class Bpe::Encoder {
 public:
  Encoder(const Bpe& bpe, std::vector<Token>& output) : bpe_(bpe), output_(output) {}

  /// `word` is valid UTF-8, with space marks if the vocabulary is SentencePiece's.
  void add(std::string_view word);

 private:
  static constexpr uint32_t none = std::numeric_limits<uint32_t>::max();

  // A link in a list that covers the word. A merge grows the left symbol and unlinks the right.
  struct Symbol {
    Token token;
    uint32_t begin, end;  // bytes of the word
    uint32_t previous, next;
    Merge with_next;
  };

  void add_symbol(Token token, size_t begin, size_t end);
  void consider(uint32_t position);
  void merge_all();
  void spell_out(std::string_view character);

  const Bpe& bpe_;
  std::vector<Token>& output_;
  std::string_view word_;
  std::vector<Symbol> symbols_;
  std::vector<uint64_t> queue_;  // a min-heap of rank << 32 | position; entries may be stale
};

}  // namespace hearth
