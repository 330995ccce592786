#pragma once

#include <cuda.h>

#include "compute/cuda/runtime.h"
#include "train/backend/operations.h"

namespace hearth::train::gpu {

using cuda::Context;

// Each of these queues its operation's kernels.
void run(Context& context, const Clear& op);
void run(Context& context, const Narrow& op);
void run(Context& context, const Add& op);
void run(Context& context, const Embed& op);
void run(Context& context, const EmbedBackward& op);
void run(Context& context, const Norm& op);
void run(Context& context, const NormBackward& op);
void run(Context& context, const Activate& op);
void run(Context& context, const ActivateBackward& op);
void run(Context& context, const Product& op);
void run(Context& context, const PrepareHeads& op);
void run(Context& context, const GateBackward& op);
void run(Context& context, const Attend& op);
void run(Context& context, const AttendBackward& op);
void run(Context& context, const CrossEntropy& op);
void run(Context& context, const SumSquares& op);
void run(Context& context, const AdamStep& op);
void run(Context& context, const MuonDirection& op);
void run(Context& context, const MuonStep& op);

/// Whether the kernels have Hopper's own instructions, which no later card has.
inline bool is_hopper(const Context& context) {
  return context.generation == 90;
}

/// Adds each column's sum to its item of `out`, which is packed Float or Double.
void add_column_sums(Context& context, const Matrix& parts, const Matrix& out);

/// Applies a product's finish to its `out`, in place.
void finish_apart(Context& context, const Product& op);
/// A product and its finish in one kernel: on Hopper, of bfloat16.
void multiply_and_finish(Context& context, const Product& op);

/// Attention on tensor cores: bfloat16, with heads of 64 or 128.
void attend_in_tiles(Context& context, const Attend& op);
/// `statistics` is scratch, laid out as the log sums are, for each with its query's out . d_out.
void attend_in_tiles(Context& context, const AttendBackward& op, const Matrix& statistics);

/// Parts of AttendBackward. On tensor cores, attention does the first by itself.
void unprepare_queries_and_keys(Context& context, const AttendBackward& op);
void find_gate_gradients(Context& context, const AttendBackward& op);

/// The copy engine moves squares of this many rows and bfloat16 items.
constexpr int box_side = 64;
CUtensorMap box_map(const Matrix& matrix);

/// Packed Float scratch.
inline Matrix scratch(Context& context, cuda::ScratchKind kind, int rows, int columns) {
  const auto start =
      reinterpret_cast<uintptr_t>(context.scratch<float>(kind, size_t{1} * rows * columns));
  return {start, rows, columns, columns, Item::Float, sizeof(float)};
}

}  // namespace hearth::train::gpu
