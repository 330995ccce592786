#pragma once

#include "compute/cpu/kernels/crossed_codes.h"
#include "compute/cpu/kernels/kernels.h"
#include "compute/cpu/kernels/quantized_type.h"

// Quantized products for a decoding step of several rows, which arithmetic bounds, and for
// any number of rows if the type's codes cost nothing to cross.
//
// A band of weight rows is taken a chunk of columns at a time, so that the crossed activations stay
// in the first-level cache at any width. A sum still takes its spans in order.

namespace hearth::cpu::HEARTH_ISA {

constexpr int band_rows = 32;
template <int Height>
constexpr int chunk_spans = max(8, 32 / Height);

template <int Group>
struct CrossedSpan {
  CrossedCodes codes;
  Factors<Group> factors;
};

/// Some spans of Height rows of activations.
template <int Group, int Height>
struct CrossedChunk {
  [[gnu::flatten, gnu::noinline]] void fill(const Operand& in, int first_row, int first_span,
                                            int hand) {
    const int all = divide_up(in.width, span_size);
    first = first_span;
    count = min(chunk_spans<Height>, all - first);
    for (int r = 0; r < Height; ++r) {
      const int in_tile = r % token_tile;
      const QuantizedSpan* x =
          in.spans + (first_row + r - in_tile) * all + first * token_tile + in_tile;
      for (int s = 0; s < count; ++s, x += token_tile) {
        Ints codes[4];
        HEARTH_UNROLL for (int i = 0; i < 4; ++i) {
          codes[i] = deal_bytes(load<Ints>(x->codes + 64 * i), hand);
        }
        spans[s][r].codes = cross<Group>(codes);
        HEARTH_UNROLL for (int i = 0; i < Factors<Group>::vectors; ++i) {
          spans[s][r].factors.vector[i] = load(factors_of<Group>(*x) + i * lanes);
        }
      }
    }
  }

  CrossedSpan<Group> spans[chunk_spans<Height>][Height];
  int first = -1;
  int count = 0;
};

template <class Type>
HEARTH_INLINE CrossedSpan<Type::group> crossed_span(Blocks<typename Type::Block> blocks) {
  if constexpr (Dealt<Type>) {
    return {Type::dealt_codes(blocks), Type::factors(blocks)};
  } else {
    Ints codes[4];
    for_constant<4>([&]<int Step>()
                        HEARTH_INLINE_LAMBDA { codes[Step] = Type::template codes<Step>(blocks); });
    return {cross<Type::group>(codes), Type::factors(blocks)};
  }
}

/// Adds a chunk of one weight row to its sums, and asks for what lies `ahead` bytes past it.
template <class Type, int Height>
HEARTH_INLINE void add_chunk(const std::byte* row, int width, int64_t ahead,
                             const CrossedChunk<Type::group, Height>& x, Floats (&sums)[Height]) {
  using Block = typename Type::Block;
  constexpr int span_blocks = span_size / Block::weights;
  const Block* blocks = reinterpret_cast<const Block*>(row) + x.first * span_blocks;
  int left = width / Block::weights - x.first * span_blocks;
  for (int s = 0; s < x.count; ++s, blocks += span_blocks, left -= span_blocks) {
    prefetch(blocks, ahead, span_blocks * sizeof(Block));
    const auto weights = span_blocks == 1 || left >= span_blocks
                             ? crossed_span<Type>({blocks})
                             : crossed_span<Type>({blocks, left - 1});
    constexpr bool by_register = crowds_registers<Type::group, Type::max_code>;
    Ints dots[Height] = {};
    if constexpr (by_register) crossed_dots_by_register(weights.codes, x.spans[s], dots);
    HEARTH_UNROLL for (int r = 0; r < Height; ++r) {
      const auto& [codes, factors] = x.spans[s][r];
      if constexpr (!by_register)
        dots[r] = crossed_dots<Type::group, Type::max_code>(weights.codes, codes);
      sums[r] = add_scaled_dots<Type::group>(sums[r], dots[r], weights.factors.vector,
                                             reinterpret_cast<const float*>(&factors));
    }
  }
}

/// For a type that is dealt, or whose reader holds no state.
template <class Type, int Height>
[[gnu::flatten, gnu::noinline]] void band_dots(const Product p, int first_row) {
  constexpr int span_bytes = span_size / Type::Block::weights * sizeof(typename Type::Block);
  constexpr int chunk = chunk_spans<Height>;
  const int spans = divide_up(p.in.width, span_size);
  const auto row_bytes = static_cast<int64_t>(p.row_bytes);
  const int rows_ahead = divide_up<int>(dots_prefetch_distance, min(spans, chunk) * span_bytes);
  CrossedChunk<Type::group, Height> x;
  Floats saved[band_rows][Height];
  for (int top = 0; top < p.count; top += band_rows) {
    const int rows = min(band_rows, p.count - top);
    float* out = p.out + first_row * p.out_stride + top;
    for (int first = 0; first < spans; first += chunk) {
      if (x.first != first) x.fill(p.in, first_row, first, hand_of<Type>());
      const bool is_last = first + chunk >= spans;
      // Below the band's last row comes its next chunk, or the next band's first.
      const int64_t turn = is_last ? -first * span_bytes : chunk * span_bytes - rows * row_bytes;
      for (int i = 0; i < rows; ++i) {
        Floats sums[Height];
        HEARTH_UNROLL for (int r = 0; r < Height; ++r) sums[r] = first > 0 ? saved[i][r] : Floats{};
        add_chunk<Type>(p.weights + (top + i) * row_bytes, p.in.width,
                        rows_ahead * row_bytes + (i + rows_ahead < rows ? 0 : turn), x, sums);
        HEARTH_UNROLL for (int r = 0; r < Height; ++r) {
          if (is_last) {
            out[r * p.out_stride + i] = total_of<Type::max_code>(sums[r]);
          } else {
            saved[i][r] = sums[r];
          }
        }
      }
    }
  }
}

}  // namespace hearth::cpu::HEARTH_ISA
