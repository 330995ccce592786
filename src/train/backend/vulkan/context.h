#pragma once

#include "base/arithmetic.h"
#include "compute/vulkan/runtime/runtime.h"
#include "train/backend/operations.h"
#include "train/backend/vulkan/kernels/views.h"

// What training's Vulkan kernels are launched with.

namespace hearth::train::vk {

using namespace vulkan;

/// The slots of scratch. Those that an operation uses together differ.
enum class Slot { Parts, RowFigures, Magnitudes, Scales };

/// Of the kernels that only pass over memory.
constexpr int pass_threads = 256;

inline Address address_of(const Matrix& x) {
  return x ? x.address : 0;
}

inline View view(const Matrix& x) {
  const Address address = address_of(x);
  return {static_cast<uint>(address), static_cast<uint>(address >> 32), x.stride};
}

/// Gives a thread about `thread_quads`, or more if there would be over `most_groups` workgroups.
inline Extent extent_of(const Matrix& x, int thread_quads = 4, int most_groups = 1 << 20) {
  const int group_rows = std::max(4 * pass_threads * thread_quads / x.columns, 1);
  return {x.rows, x.columns, std::max(group_rows, divide_up(x.rows, most_groups))};
}

inline int group_count(const Extent& extent) {
  return divide_up(extent.rows, extent.group_rows);
}

inline Groups four_lanes_a_head(int rows, int heads) {
  return flat_groups(divide_up<int64_t>(int64_t{rows} * heads, pass_threads / 4));
}

class Context : public Runtime {
 public:
  Context(int card, bool wants_matrices);

  /// The side of the cooperative matrices in use, or 0. With them, activations are bfloat16.
  const int matrix_size;
  const int activation_bytes = matrix_size > 0 ? 2 : 4;

  /// All shaders share their first three constants.
  Kernel kernel(std::string_view shader, int threads = pass_threads,
                std::vector<int> constants = {}) const {
    constants.insert(constants.begin(), {activation_bytes, matrix_size, gpu.card.is_software()});
    return {shader, threads, std::move(constants)};
  }

  /// Launches a kernel that walks over its job's extent.
  template <class Job>
  void walk(std::string_view shader, const Job& job, Order order = Order::After) {
    launch(kernel(shader), flat_groups(group_count(job.extent)), job, order);
  }

  Groups subgroup_a_row(int64_t rows) const {
    return flat_groups(divide_up<int64_t>(rows, pass_threads / abilities.subgroup_size));
  }

  /// Packed Floats.
  Matrix room(Slot slot, int rows, int columns) {
    const size_t bytes = sizeof(float) * rows * columns;
    return {scratch(static_cast<int>(slot), bytes), rows, columns, columns, Item::Float, 4};
  }
};

/// Adds each column of Floats to its item of `totals`, which are packed Floats or Doubles.
void add_column_sums(Context& context, const Matrix& parts, const Matrix& totals,
                     Order order = Order::After);
/// totals[i][c] += the sum over rows r of weights[r][i] x[r][c] y[r][c]. `y` is optional.
void add_weighted_rows(Context& context, const Matrix& weights, const Matrix& x, const Matrix& y,
                       const Matrix& totals);

/// Whether some rows of `x` are not whole, aligned runs of eight items.
inline bool is_ragged(const Matrix& x) {
  return x && (x.columns % 8 != 0 || x.stride % 8 != 0 || x.address % 16 != 0);
}

/// Finds, for each matrix, the power of two that suits it to float16. They are Floats, in order.
Address find_scales(Context& context, std::initializer_list<Matrix> operands);

/// In place, from the gradient of the prepared heads to that of the projection.
void go_back_through_heads(Context& context, const AttendBackward& op);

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

}  // namespace hearth::train::vk
