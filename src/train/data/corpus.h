#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/progress.h"
#include "formats/metadata.h"

namespace hearth::train {

struct DataSettings {
  std::string source;          // a file, a folder, or the hub name of a data set
  std::string validation;      // the same; if empty, a part of `source` is held out
  std::string field = "text";  // of JSON Lines and Parquet
  std::string tokenizer;       // a file or a folder; if empty, one is trained on text
  int vocabulary = 8192;       // of a tokenizer that is trained, or of tokens that have none
  int shards = 10;             // training shards to download
  int threads = 1;
};

enum class Split { Training, Validation };

enum class Packing {
  BestFit,  // autoresearch's: each row starts with a document, and has no padding
  Windows,  // training rows start at random places; validation rows follow each other
};

struct RowSettings {
  Packing packing = Packing::BestFit;
  int context = 0;
  uint64_t seed = 0;
};

/// An endless stream of rows. Ids past the vocabulary are passed on as they are.
class RowSource {
 public:
  virtual ~RowSource() = default;

  /// Fills context + 1 tokens.
  virtual void next(std::span<int32_t> row) = 0;
  /// From 1.
  virtual int epoch() const = 0;
  virtual std::vector<int64_t> state() const = 0;
  /// Throws, and changes nothing, unless `state` could have come from this source.
  virtual void restore(std::span<const int64_t> state) = 0;
};

/// Tokenized data, and the tokenizer that made it.
class Corpus {
 public:
  virtual ~Corpus() = default;

  virtual int vocabulary() const = 0;
  /// Changes whenever a token of either split does.
  virtual std::string fingerprint() const = 0;
  /// One line for the user.
  virtual std::string description() const = 0;
  virtual int64_t tokens(Split split) const = 0;

  /// GGUF's `tokenizer.*` keys. Null for a token file that came without a tokenizer.
  virtual const Metadata* tokenizer() const = 0;
  /// The bytes of text that each token stands for: 0 for a special one. Empty without a tokenizer.
  virtual std::span<const int32_t> token_bytes() const = 0;
  /// The same as autoresearch counts them, with three for each piece that is not valid UTF-8.
  virtual std::span<const int32_t> lossy_token_bytes() const = 0;

  /// Throws if the split is too short for such rows. The corpus must outlive the result.
  virtual std::unique_ptr<RowSource> rows(Split split, const RowSettings& settings) const = 0;
};

/// Text is tokenized once, and kept in Hearth's cache.
std::unique_ptr<Corpus> open_corpus(const DataSettings& settings, Progress& progress);

}  // namespace hearth::train
