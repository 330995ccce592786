#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "train/data/bpe_trainer.h"
#include "train/data/rows.h"

namespace hearth::train {

struct TokenCacheKey {
  /// The paths and the settings, which name the entry.
  uint64_t name;
  /// The files' sizes and times. When those change, the entry is replaced.
  uint64_t contents;
};

/// Writes a file of the token cache from front to back: both splits' tokens, and then an index.
class TokenCacheWriter {
 public:
  explicit TokenCacheWriter(const fs::path& path);

  /// To be called before the first token. Each `bos` starts a document.
  void set_tokenizer(std::optional<uint16_t> bos, std::vector<TokenPair> trained_merges);
  /// All training tokens must come before the first for validation.
  void add(Split split, std::span<const uint16_t> tokens, bool starts_group = false);
  int64_t tokens(Split split) const { return splits_[static_cast<int>(split)].tokens; }
  void commit(const TokenCacheKey& key);

 private:
  struct Index {
    int64_t tokens = 0;
    std::vector<int64_t> starts, groups;
  };

  void write_block();

  AtomicFile file_;
  std::optional<uint16_t> bos_;
  std::vector<TokenPair> merges_;
  std::array<Index, 2> splits_;
  std::vector<uint16_t> block_;
  std::vector<uint32_t> block_checksums_;
};

/// A file of the token cache, mapped.
class CachedTokens {
 public:
  /// Opens the entry for `key`. If it is absent, out of date or damaged, `fill` makes it first.
  static std::unique_ptr<CachedTokens> open(const TokenCacheKey& key, Progress& progress,
                                            const std::function<void(TokenCacheWriter&)>& fill);

  /// Without its `bos` and `as_written`.
  const SplitTokens& split(Split which) const { return splits_[static_cast<int>(which)]; }
  /// Of the tokenizer, if one was trained.
  std::span<const TokenPair> merges() const { return merges_; }
  /// Of all tokens, and of where the splits and row groups start.
  uint64_t fingerprint() const { return fingerprint_; }

 private:
  explicit CachedTokens(const fs::path& path) : file_(path) {}

  /// False if the file was written for other contents. Throws if it is damaged.
  bool load(const TokenCacheKey& key);

  MappedFile file_;
  std::array<SplitTokens, 2> splits_;
  std::span<const TokenPair> merges_;
  uint64_t fingerprint_ = 0;
};

}  // namespace hearth::train
