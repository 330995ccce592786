#pragma once

#include "compute/cuda/kernels/mma.cuh"
#include "compute/cuda/kernels/products.cuh"

namespace hearth::cuda {

/// A prompt's normed input, as its products take it: float16 at fast precision, or else float32.
/// In float16 each row is first scaled by a power of two, since some models' exceed its range.
struct Operand {
  static constexpr int width_step = 4 * unit_size;

  void* items;  // [row][padded_width]
  float* row_scales;
  int padded_width;
};

Operand prepare_operand(Context& context, const Product& product, Precision precision);

/// A tile's work grows with each so many tokens.
constexpr int token_step = 16;

/// The rows in each of the fewest tiles that hold `rows`, if none has more than `most`.
constexpr int even_tile_rows(int rows, int most) {
  return rows <= token_step ? token_step
                            : round_up(divide_up(rows, divide_up(rows, most)), token_step);
}

int most_tile_rows(const Context& context, std::span<const ProductOutput> outputs);
void group_picks(Context& context, Picks& picks, int count, int experts, int tile_rows);

/// With our own kernel, which unpacks weights as it goes. The operand is float16.
void tile_product(Context& context, Product product, const Operand& operand);
/// With the library, after the weights are unpacked to memory. There may be no picks.
void panel_product(Context& context, Product product, const Operand& operand, Precision precision);

HEARTH_DEVICE void store_four(float* to, float4 x) {
  *reinterpret_cast<float4*>(to) = x;
}

HEARTH_DEVICE void store_four(__half* to, float4 x) {
  *reinterpret_cast<uint2*>(to) = pack_halves(x);
}

}  // namespace hearth::cuda
