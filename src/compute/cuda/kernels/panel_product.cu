#include <algorithm>

#include "compute/cuda/kernels/operand.cuh"
#include "compute/cuda/library.h"

// Dense products for long prompts. A panel of weight rows is unpacked to memory, the library
// multiplies it, and a last kernel turns the sums into outputs. Memory bounds both of ours.
//
// A panel is made of groups of eight rows, from any of the outputs. A gated group has four rows of
// the weight, and then their four gates.

namespace hearth::cuda {
namespace {

constexpr int group_rows = 8;
constexpr int unpack_threads = 64;
constexpr int finish_threads = 256;

struct PanelJob {
  Product product;  // in which a block is a group
  Operand operand;
  int first_group;
  int groups;
  void* weights;  // [row of the panel][padded_width]
  float* sums;    // [token][row of the panel]
};

constexpr int group_columns(const ProductOutput& output) {
  return output.is_gated() ? group_rows / 2 : group_rows;
}

/// A thread a unit, by way of shared memory so that stores are whole lines.
template <class Item>
__global__ __launch_bounds__(unpack_threads) void unpack_kernel(
    const __grid_constant__ PanelJob job) {
  constexpr int stride = unit_size + 4;
  __shared__ alignas(16) Item units[unpack_threads * stride];
  const int row_units = job.operand.padded_width / unit_size;
  const int first_unit = blockIdx.x * unpack_threads;
  const int count = min(unpack_threads, job.groups * group_rows * row_units - first_unit);
  if (threadIdx.x < count) {
    const int row = (first_unit + threadIdx.x) / row_units;
    const int unit = (first_unit + threadIdx.x) % row_units;
    const int group = job.first_group + row / group_rows, member = row % group_rows;
    const ProductOutput& output = job.product.output_of(group);
    const int columns = group_columns(output);
    const Matrix& source = member < columns ? output.weight : output.gate;
    // Past the last row, that row again: its results are dropped.
    const int column = (group - output.first_block) * columns + member % columns;
    decode_unit(source.type, source.row(min(column, source.rows - 1)), unit, job.product.in.width,
                *job.product.grids, [&](int first, float4 w) {
                  const int slot = threadIdx.x + first / unit_size - unit;
                  store_four(units + slot * stride + first % unit_size, w);
                });
  }
  await_inputs();
  __syncthreads();
  using Four = std::conditional_t<std::is_same_v<Item, float>, uint4, uint2>;
  constexpr int unit_fours = unit_size / 4;
  Four* out = static_cast<Four*>(job.weights) + static_cast<int64_t>(first_unit) * unit_fours;
#pragma unroll 4
  for (int i = threadIdx.x; i < count * unit_fours; i += unpack_threads)
    out[i] = reinterpret_cast<const Four*>(units + i / unit_fours * stride)[i % unit_fours];
}

/// A thread has one group of one token.
__global__ __launch_bounds__(finish_threads) void finish_kernel(
    const __grid_constant__ PanelJob job) {
  await_inputs();
  const int index = blockIdx.x * finish_threads + threadIdx.x;
  const int token = index / job.groups, group = job.first_group + index % job.groups;
  if (token >= job.product.rows()) return;
  const auto* sums = reinterpret_cast<const float4*>(job.sums) + 2 * index;
  const float scale = job.operand.row_scales[token];
  const float4 first = scale * __ldcs(sums), second = scale * __ldcs(sums + 1);
  const ProductOutput& output = job.product.output_of(group);
  const int column = (group - output.first_block) * group_columns(output);
  output.write_four(token, column, 0, first, second);
  if (!output.is_gated()) output.write_four(token, column + 4, 0, second, {});
}

}  // namespace

void panel_product(Context& context, Product product, const Operand& operand, Precision precision) {
  const bool halves = precision == Precision::Fast;
  const int tokens = product.rows(), all_groups = product.assign_blocks(group_columns);
  const size_t weight_bytes =
      (halves ? sizeof(__half) : sizeof(float)) * group_rows * operand.padded_width;
  const size_t sum_bytes = sizeof(float) * group_rows * tokens;

  // Panels are even, and their memory follows the step's rows, by which the engine bounds it.
  const size_t budget = (size_t{64} << 20) + (size_t{32} << 10) * tokens;
  const int most_groups = std::max<int>(1, budget / (weight_bytes + sum_bytes));
  constexpr int library_tile = 256 / group_rows;
  const int panel_groups =
      std::min(all_groups,
               round_up(divide_up(all_groups, divide_up(all_groups, most_groups)), library_tile));

  std::byte* workspace =
      context.scratch_bytes(ScratchKind::Panel, DenseProduct::least_workspace +
                                                    panel_groups * (weight_bytes + sum_bytes));
  std::byte* weights = workspace + DenseProduct::least_workspace;
  auto* sums = reinterpret_cast<float*>(weights + panel_groups * weight_bytes);
  for (int first = 0; first < all_groups; first += panel_groups) {
    const int groups = std::min(panel_groups, all_groups - first);
    const PanelJob job{product, operand, first, groups, weights, sums};
    const int units = groups * group_rows * (operand.padded_width / unit_size);
    launch(context, halves ? unpack_kernel<__half> : unpack_kernel<float>,
           {dim3(divide_up(units, unpack_threads)), unpack_threads}, job);
    const DType type = halves ? DType::F16 : DType::F32;
    multiply_in_library(context, {{operand.items, type, tokens, operand.padded_width},
                                  {weights, type, groups * group_rows, operand.padded_width},
                                  {sums, DType::F32, tokens, groups * group_rows},
                                  workspace});
    launch(context, finish_kernel,
           {dim3(divide_up(groups * tokens, finish_threads)), finish_threads}, job);
  }
}

}  // namespace hearth::cuda
