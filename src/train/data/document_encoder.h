#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "text/bpe.h"
#include "text/pre_tokenizer.h"
#include "text/tokenizer.h"
#include "train/data/word_table.h"

namespace hearth::train {

/// Tokenizes as Tokenizer does, but remembers words, and takes no text for a control token.
class DocumentEncoder {
 public:
  /// The vocabulary has a BOS, and at most 65,536 tokens.
  DocumentEncoder(const Vocabulary& vocabulary, int threads);

  /// The BOS and the tokens of valid UTF-8. Calls with different `thread`s may overlap.
  std::vector<uint16_t> encode(std::string_view text, int thread);

 private:
  struct Place {
    uint32_t begin, count;
  };
  struct alignas(128) KnownWords {
    WordTable<Place> places;
    std::vector<Token> tokens;
  };

  Tokenizer tokenizer_;
  // These two are set if the tokens of a text are just those of its words.
  std::optional<WordSplitter> splitter_;
  std::optional<Bpe> bpe_;
  std::vector<KnownWords> known_;  // one for each thread
};

}  // namespace hearth::train
