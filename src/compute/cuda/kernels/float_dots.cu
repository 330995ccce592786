#include "compute/cuda/kernels/products.cuh"

// Decoding with float32 activations: for float weights, routers and full precision. A warp owns one
// weight row, and reads it straight from memory, which bounds it. The input is normed as it is
// read, from the first-level cache, so no width is too great.

namespace hearth::cuda {
namespace {

constexpr int float_warps = 2;
constexpr int tall_float_tile = 4;

/// Also sums the squares of the inputs, for their norm.
template <int Height>
HEARTH_DEVICE void multiply_row(const Product& product, DType type, const uint8_t* row,
                                const float* const (&x)[Height], float (&sums)[Height],
                                float (&squares)[Height]) {
  const int width = product.in.width;
#pragma unroll
  for (int r = 0; r < Height; ++r) sums[r] = squares[r] = 0;
  const auto add = [&](int first, float4 w) {
#pragma unroll
    for (int r = 0; r < Height; ++r) {
      const float4 item = scaled_four(x[r], product.norm.scale, first, width, squares[r]);
      sums[r] = fmaf(w.x, item.x, fmaf(w.y, item.y, fmaf(w.z, item.z, fmaf(w.w, item.w, sums[r]))));
    }
  };
  // With no branch among them, a batch's loads are all in flight at once.
  const auto add_aligned = [&]<class Bits>(Bits, auto widen) {
    constexpr int batch = 8 / Height, step = 4 * warp_size;
#pragma unroll 1
    for (int start = 4 * lane_index(); start < width; start += batch * step) {
      Bits bits[batch] = {};
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        if (start + i * step < width)
          bits[i] = __ldg(reinterpret_cast<const Bits*>(row) + (start + i * step) / 4);
      }
#pragma unroll
      for (int i = 0; i < batch; ++i) add(start + i * step, widen(bits[i]));
    }
  };
  if (width % 4 == 0 && type == DType::F32) {
    add_aligned(float4{}, [](float4 weights) { return weights; });
  } else if (width % 4 == 0 && Matrix{.type = type}.is_float()) {
    add_aligned(uint2{}, [&](uint2 bits) { return widen_four(type, bits); });
  } else {
    for (int unit = lane_index(); unit * unit_size < width; unit += warp_size)
      decode_unit(type, row, unit, width, *product.grids, add);
  }
#pragma unroll
  for (int r = 0; r < Height; ++r) sums[r] = reduce_lanes(sums[r], Sum());
}

template <int Height>
__global__ __launch_bounds__(float_warps* warp_size) void float_dots_kernel(
    const __grid_constant__ Product product) {
  const ProductOutput& output = product.output_of(blockIdx.x);
  const int column = (blockIdx.x - output.first_block) * float_warps + warp_index();
  const bool has_column = column < output.weight.rows;
  constexpr int line = 128;
  for (int i = line * lane_index();
       has_column && !product.has_picks() && i < output.weight.row_bytes; i += line * warp_size)
    prefetch(output.weight.row(column) + i);
  prefetch_floats(product.norm.scale, product.in.width);
  await_inputs();

  const int token = blockIdx.y * Height;
  const int expert = product.picks.expert_of(token);
  const int matrix = product.picks.matrix_of(expert);
  if (matrix < 0 || !has_column) return;
  const float* x[Height];
#pragma unroll
  for (int r = 0; r < Height; ++r)
    x[r] = product.in[product.input_row(min(token + r, product.rows() - 1))];

  float sums[Height] = {}, latest[Height], squares[Height];
#pragma unroll 1
  for (int pass = 0; pass < (output.is_gated() ? 2 : 1); ++pass) {
    const Matrix& source = pass == 0 ? output.weight : output.gate;
    multiply_row(product, source.type, source.row(column, matrix), x, latest, squares);
#pragma unroll
    for (int r = 0; r < Height; ++r) sums[r] = pass == 0 ? latest[r] : sums[r];
  }
#pragma unroll
  for (int r = 0; r < Height; ++r) {
    const float gain = product.norm_gain(reduce_lanes(squares[r], Sum()));
    if (lane_index() == 0 && token + r < product.rows())
      output.write(token + r, column, expert, gain * sums[r], gain * latest[r]);
  }
}

}  // namespace

void float_dots(Context& context, Product product) {
  const bool tall = product.rows() > 1 && !product.has_picks();
  const int blocks = product.assign_blocks([](const ProductOutput&) { return float_warps; });
  launch(context, tall ? float_dots_kernel<tall_float_tile> : float_dots_kernel<1>,
         {dim3(blocks, divide_up(product.rows(), tall ? tall_float_tile : 1)),
          float_warps * warp_size},
         product);
}

}  // namespace hearth::cuda
