#include "train/data/bpe_trainer.h"

#include <algorithm>
#include <optional>
#include <queue>
#include <unordered_map>
#include <utility>

#include "text/alphabet.h"

namespace hearth::train {
namespace {

constexpr std::string_view trained_pre_tokenizer = "autoresearch";

/// How often a pair occurs, and the words that have had it, each once.
struct Occurrences {
  int64_t count = 0;
  std::vector<uint32_t> words;

  void add(uint32_t word, int64_t weight) {
    count += weight;
    if (words.empty() || words.back() != word) words.push_back(word);
  }
};

/// The tokens that one thread found on one side of the pair that it was merging.
struct Neighbours {
  std::vector<Occurrences> by_token;
  std::vector<uint16_t> tokens;

  void add(uint16_t token, uint32_t word, int64_t weight) {
    if (by_token[token].count == 0) tokens.push_back(token);
    by_token[token].add(word, weight);
  }
};

/// The distinct words as the merges so far spell them. A merge visits only those that it changes.
class WordMerger {
 public:
  WordMerger(const WordTable<int64_t>& counts, int vocabulary, ThreadPool& pool)
      : pool_(pool), sides_(pool.threads()) {
    for (Sides& sides : sides_) {
      sides.before.by_token.resize(vocabulary);
      sides.after.by_token.resize(vocabulary);
    }
    std::vector<Occurrences> byte_pairs(256 * 256);
    counts.for_each([&](std::string_view text, int64_t count) {
      const std::span bytes(reinterpret_cast<const uint8_t*>(text.data()), text.size());
      for (size_t i = 1; i < bytes.size(); ++i)
        byte_pairs[bytes[i - 1] * 256 + bytes[i]].add(words_.size(), count);
      words_.push_back({symbols_.size(), bytes.size(), count});
      symbols_.insert(symbols_.end(), bytes.begin(), bytes.end());
    });
    for (int i = 0; i < 256 * 256; ++i) {
      if (byte_pairs[i].count == 0) continue;
      queue_.emplace(byte_pairs[i].count, ~key(i / 256, i % 256));
      pairs_[key(i / 256, i % 256)] = std::move(byte_pairs[i]);
    }
  }

  /// The most frequent pair, and the smallest of those.
  std::optional<TokenPair> take_best() {
    while (!queue_.empty()) {
      const auto [queued, inverse] = queue_.top();
      queue_.pop();
      const int64_t count = pairs_.at(~inverse).count;
      if (count == queued) return TokenPair(~inverse >> 16, ~inverse & 0xFFFF);
      if (count > 0) queue_.emplace(count, inverse);
      if (count == 0) pairs_.erase(~inverse);
    }
    return std::nullopt;
  }

  void merge(TokenPair pair, uint16_t token) {
    const std::vector<uint32_t> words = std::move(pairs_[key(pair.left, pair.right)].words);
    // Most merges are too small to be worth waking a thread.
    const int parts = words.size() < 4000 ? 1 : pool_.threads();
    const auto merge_part = [&](int part) {
      for (size_t i = words.size() * part / parts; i < words.size() * (part + 1) / parts; ++i)
        merge_in(words[i], pair, token, sides_[part]);
    };
    parts == 1 ? merge_part(0) : pool_.for_each(parts, merge_part);

    std::vector<uint32_t> new_pairs;
    const auto move_count = [&](Occurrences& found, uint32_t from, uint32_t to) {
      pairs_[from].count -= found.count;
      Occurrences& target = pairs_[to];
      if (target.words.empty()) new_pairs.push_back(to);
      target.count += std::exchange(found.count, 0);
      target.words.insert(target.words.end(), found.words.begin(), found.words.end());
      found.words = {};
    };
    for (auto& [before, after] : std::span(sides_).first(parts)) {
      for (const uint16_t other : std::exchange(before.tokens, {}))
        move_count(before.by_token[other], key(other, pair.left), key(other, token));
      for (const uint16_t other : std::exchange(after.tokens, {}))
        move_count(after.by_token[other], key(pair.right, other), key(token, other));
    }
    pairs_.erase(key(pair.left, pair.right));
    for (const uint32_t added : new_pairs) {
      if (const int64_t count = pairs_[added].count; count > 0) queue_.emplace(count, ~added);
    }
  }

 private:
  struct Word {
    size_t begin, length;
    int64_t count;
  };
  struct alignas(128) Sides {
    Neighbours before, after;
  };

  static uint32_t key(uint32_t left, uint32_t right) { return left << 16 | right; }

  void merge_in(uint32_t number, TokenPair pair, uint16_t token, Sides& sides) {
    Word& word = words_[number];
    uint16_t* symbols = &symbols_[word.begin];
    size_t kept = 0;
    for (size_t i = 0; i < word.length; ++i) {
      if (symbols[i] != pair.left || i + 1 == word.length || symbols[i + 1] != pair.right) {
        symbols[kept++] = symbols[i];
        continue;
      }
      if (kept > 0) sides.before.add(symbols[kept - 1], number, word.count);
      if (++i + 1 < word.length) sides.after.add(symbols[i + 1], number, word.count);
      symbols[kept++] = token;
    }
    word.length = kept;
  }

  ThreadPool& pool_;
  std::vector<Sides> sides_;
  std::vector<uint16_t> symbols_;
  std::vector<Word> words_;
  std::unordered_map<uint32_t, Occurrences> pairs_;
  // Counts and inverted keys. A count may since have fallen, but it never rises.
  std::priority_queue<std::pair<int64_t, uint32_t>> queue_;
};

}  // namespace

BpeTrainer::BpeTrainer(ThreadPool& pool)
    : pool_(pool),
      splitter_(pre_tokenizer_named(trained_pre_tokenizer, "")),
      counts_(pool.threads()) {}

void BpeTrainer::add(std::string_view text, int thread) {
  Counts& counts = counts_[thread];
  splitter_.split(text, [&](std::string_view word) { ++counts[word]; });
}

std::vector<TokenPair> BpeTrainer::train(int vocabulary, Progress& progress) {
  for (size_t left = counts_.size(); left > 1; counts_.resize(left -= left / 2)) {
    pool_.for_each(left / 2, [&](int i) {
      counts_[left - 1 - i].for_each(
          [&](std::string_view word, int64_t count) { counts_[i][word] += count; });
    });
  }
  WordMerger merger(counts_[0], vocabulary, pool_);
  counts_.assign(pool_.threads(), {});

  std::vector<TokenPair> merges;
  progress.begin("choosing tokens", vocabulary - min_vocabulary, Progress::Unit::Tokens);
  while (std::ssize(merges) < vocabulary - min_vocabulary) {
    progress.throw_if_cancelled();
    const std::optional<TokenPair> pair = merger.take_best();
    if (!pair) break;
    merger.merge(*pair, 256 + merges.size());
    merges.push_back(*pair);
    progress.update(merges.size());
  }
  progress.end();
  return merges;
}

// tiktoken joins any neighbours that spell a token. In a vocabulary that BPE made, those can only
// be the two that the token was made of, so the list of merges gives the same result.
Vocabulary vocabulary_from_merges(std::span<const TokenPair> merges) {
  Vocabulary vocabulary{.origin = "the trained tokenizer",
                        .pre_tokenizer = std::string(trained_pre_tokenizer),
                        .ignore_merges = true,
                        .add_bos = true};
  std::vector<std::string>& tokens = vocabulary.tokens;
  for (int byte = 0; byte < 256; ++byte)
    tokens.push_back(to_stand_ins(std::string(1, static_cast<char>(byte))));
  for (const auto [left, right] : merges) {
    vocabulary.merges.push_back(tokens.at(left) + " " + tokens.at(right));
    tokens.push_back(tokens[left] + tokens[right]);
  }
  vocabulary.types.assign(tokens.size(), TokenType::Normal);
  vocabulary.bos = vocabulary.eos = tokens.size();
  for (int i = 0; i < BpeTrainer::special_tokens || tokens.size() % 64 != 0; ++i)
    tokens.push_back(fmt::format("<|reserved_{}|>", i));
  vocabulary.types.resize(tokens.size(), TokenType::Control);
  return vocabulary;
}

}  // namespace hearth::train
