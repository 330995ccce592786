#pragma once

#include "train/backend/operations.h"

// The contract between training's CPU back end, which divides work among threads, and its kernels,
// which are built once for each instruction set and run on one thread.

namespace hearth::train {

struct Range {
  int first, end;
};

/// A factor of a product, cut along the sum into runs of this many 32-bit words: floats, or pairs
/// of 16-bit integers with a scale for each line's run.
constexpr int run_words = 128;

/// A line is a row of the result for the left factor, and a column for the right one.
struct Factor {
  Matrix source;
  bool transposed;
  int lines;  // rounded up to the unit of its side
  uint32_t* words;
  float* scales;
};

constexpr int row_unit = 48;
constexpr int column_unit = 32;
constexpr int max_block_rows = 2 * row_unit;
constexpr int max_block_columns = 4 * column_unit;

struct PackedProduct {
  Product op;  // not a batch
  bool in_16_bits;
  int runs;
  Factor left, right;
};

/// Attention's scratch is at most head_scratch_width * (context + 2 * head_padding) floats.
constexpr int head_padding = 48;
constexpr int head_scratch_width = 8 * 128;

/// Kernels take a range of rows. What they sum across rows they add to `sums`.
struct CpuKernels {
  bool has_16_bit_product;
  /// Sets whether this thread takes subnormal floats as zero, and returns whether it did.
  bool (*flush_subnormals)(bool);

  void (*pack_left)(const PackedProduct&, Range lines, int run);
  void (*pack_right)(const PackedProduct&, Range lines, int run);
  void (*multiply)(const PackedProduct&, Range rows, Range columns);

  void (*add)(const Add&, Range);
  /// The range is of tokens.
  void (*embed_backward)(const EmbedBackward&, Range);
  void (*norm)(const Norm&, Range);
  /// Sums: the blend's two weights, then the gain.
  void (*norm_backward)(const NormBackward&, Range, float* sums);
  void (*activate)(const Activate&, Range);
  void (*activate_backward)(const ActivateBackward&, Range);
  void (*prepare_heads)(const PrepareHeads&, Range);
  void (*prepare_heads_backward)(const AttendBackward&, Range);
  void (*gate_backward)(const GateBackward&, Range, float* sums);
  /// One head of keys of one sequence, with all its queries.
  void (*attend)(const Attend&, int sequence, int head, float* scratch);
  void (*attend_backward)(const AttendBackward&, int sequence, int head, float* scratch);
  void (*cross_entropy)(const CrossEntropy&, Range, float* sums, float* spare_row);

  float (*sum_squares)(const Matrix&, Range);
  void (*adam_step)(const AdamStep&, Range);
  /// Leaves the direction unscaled, and returns its sum of squares.
  float (*muon_momentum)(const MuonDirection&, Range);
  void (*scale)(const Matrix&, Range, float gain);
  /// Sums: the squares of each line.
  void (*line_squares)(const Matrix&, float* sums);
  void (*muon_step)(const MuonStep&, Range, const float* line_gains);
};

}  // namespace hearth::train
