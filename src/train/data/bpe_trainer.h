#pragma once

#include <compare>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/progress.h"
#include "base/thread_pool.h"
#include "text/pre_tokenizer.h"
#include "text/vocabulary.h"
#include "train/data/word_table.h"

namespace hearth::train {

/// Two tokens that join. Ids below 256 are bytes, and each merge makes the next id.
struct TokenPair {
  uint16_t left, right;
  auto operator<=>(const TokenPair&) const = default;
};

/// Trains autoresearch's tokenizer: byte-level BPE within the words of GPT-4's pattern.
class BpeTrainer {
 public:
  static constexpr int special_tokens = 4;
  static constexpr int min_vocabulary = 256 + special_tokens;
  /// It learns from this many characters of each document, and of all together.
  static constexpr size_t max_document_characters = 10'000;
  static constexpr size_t max_characters = 1'000'000'000;

  explicit BpeTrainer(ThreadPool& pool);

  /// Counts the words of valid UTF-8. Calls with different `thread`s of the pool may overlap.
  void add(std::string_view text, int thread);
  /// The merges for `vocabulary` tokens, or fewer if no pair is left. It uses up the counts.
  std::vector<TokenPair> train(int vocabulary, Progress& progress);

 private:
  struct alignas(128) Counts : WordTable<int64_t> {};

  ThreadPool& pool_;
  WordSplitter splitter_;
  std::vector<Counts> counts_;  // one for each thread
};

/// The bytes, the merges, and reserved tokens up to a multiple of 64. The first of those is the
/// BOS.
Vocabulary vocabulary_from_merges(std::span<const TokenPair> merges);

}  // namespace hearth::train
