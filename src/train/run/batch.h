#pragma once

#include <span>
#include <vector>

#include "train/tape/tape.h"

namespace hearth::train {

/// Rows of tokens as a device takes them, in micro-batches of one size.
///
/// An id outside the vocabulary is skipped: as an input it embeds as zeros, and neither its
/// position nor the one that would predict it has a loss.
class Batch {
 public:
  struct Shape {
    int context = 0;
    int vocabulary = 0;
    int micro_rows = 0;
  };

  /// A row has context + 1 tokens. The last micro-batch is filled up with rows that count for
  /// nothing. With `token_bytes`, a target that stands for no text has no loss either.
  Batch(std::span<const int32_t> rows, const Shape& shape,
        std::span<const int32_t> token_bytes = {});

  /// The targets that have a loss.
  int64_t targets() const { return targets_; }
  int64_t bad_tokens() const { return bad_tokens_; }

  /// Copies it to the device. The result refers to `memory`.
  std::vector<MicroBatch> upload(Pool& pool, Tensor& memory) const;

 private:
  int micro_tokens() const { return shape_.micro_rows * shape_.context; }
  /// Of a micro-batch: its inputs, targets, positions and starts.
  int micro_words() const { return 3 * micro_tokens() + shape_.vocabulary + 1; }

  Shape shape_;
  std::vector<int32_t> words_;
  int64_t targets_ = 0;
  int64_t bad_tokens_ = 0;
};

}  // namespace hearth::train
