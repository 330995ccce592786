#pragma once

#include "compute/cpu/kernels/int16_runs.h"
#include "compute/cpu/kernels/next_panel.h"

// The panels for float weights, which differ in how they fill a 32-bit lane.

namespace hearth::cpu::HEARTH_ISA {

/// Past the last token, that token again: its results land in the output's spare rows.
template <class Item>
HEARTH_INLINE const Item* token_row(const Item* x, const Product& p, int token) {
  return x + int64_t{min(token, p.in.rows - 1)} * p.in.stride;
}

constexpr int items_in_stride = 4;

/// Adds `count` columns, each times one 32-bit item of every token of a tile.
template <class Vector, class Item, class MultiplyAdd>
HEARTH_INLINE void add_products(Column<Vector> (&sums)[float_tile_rows],
                                const Column<Vector>* columns, int count, const Item* x,
                                const Product& p, int token, NextPanel& next,
                                MultiplyAdd multiply_add) {
  using Lane = std::conditional_t<std::is_same_v<Vector, Floats>, float, int32_t>;
  const Item* rows[float_tile_rows];
  HEARTH_UNROLL for (int r = 0; r < float_tile_rows; ++r) rows[r] = token_row(x, p, token + r);
  int64_t i = 0;
  do {
    if (i % items_in_stride == 0) next.step();
    HEARTH_UNROLL for (int r = 0; r < float_tile_rows; ++r) {
      const Vector item = splat(read<Lane>(rows[r] + i));
      HEARTH_UNROLL for (int v = 0; v < panel_vectors; ++v) sums[r][v] =
          multiply_add(columns[i][v], item, sums[r][v]);
    }
  } while (++i < count);
}

/// Weights of any type, decoded, against float activations.
class FloatPanel {
 public:
  static constexpr int depth = span_size;
  static constexpr int height = float_tile_rows;
  static constexpr int stride = items_in_stride;

  void unpack(const Product& p, Extent extent) {
    for (int v = 0; v < panel_vectors; ++v) {
      alignas(64) float rows[lanes][depth];
      for (int i = 0; i < lanes; ++i) {
        decode_part(p.type, weight_row(p, extent.row + v * lanes + i), extent.first, extent.count,
                    rows[i]);
      }
      for (int i = 0; i < extent.count; i += lanes)
        transpose(&rows[0][i], sizeof rows[0], &columns_[i][v]);
    }
  }

  [[gnu::flatten, gnu::noinline]] void multiply(const Product& p, Extent extent, int token,
                                                NextPanel& next) const {
    Sums<height> sums;
    begin_sums<height>(sums, p, extent, token);
    add_products(sums, columns_, extent.count, p.in.floats + extent.first, p, token, next,
                 [](Floats a, Floats b, Floats c) { return fma(a, b, c); });
    end_sums<height>(sums, p, extent, token);
  }

 private:
  Column<Floats> columns_[depth];
};

#ifdef HEARTH_INT16_PRODUCT
/// Weights and activations as 16-bit integers, with a scale for each run. A lane holds a pair.
class Int16Panel {
 public:
  static constexpr int depth = max_int16_run;
  static constexpr int height = float_tile_rows;
  static constexpr int stride = 2 * items_in_stride;

  void unpack(const Product& p, Extent extent) {
    for (int v = 0; v < panel_vectors; ++v) {
      alignas(64) uint32_t rows[lanes][depth / 2];
      float scales[lanes];
      with_type(p.type, [&]<class Type>(const Type&) {
        if constexpr (!Quantized<Type>) {
          const auto run = [&](int i) {
            return weight_row(p, extent.row + v * lanes + i) +
                   int64_t{extent.first} * Type::item_bytes;
          };
          // In two loops, so that the rows' square roots overlap.
          for (int i = 0; i < lanes; ++i) scales[i] = int16_scale<Type>(run(i), extent.count);
          for (int i = 0; i < lanes; ++i) round_run<Type>(run(i), extent.count, scales[i], rows[i]);
        }
      });
      scales_[v] = load(scales);
      for (int i = 0; 2 * i < extent.count; i += lanes)
        transpose(&rows[0][i], sizeof rows[0], &pairs_[i][v]);
    }
  }

  [[gnu::flatten, gnu::noinline]] void multiply(const Product& p, Extent extent, int token,
                                                NextPanel& next) const {
    const auto add_pair = [](Ints a, Ints b, Ints sum) {
      return each([](auto... registers) { return int16_dot_add(registers...); }, a, b, sum);
    };
    Ints dots[height][panel_vectors] = {};
    add_products(dots, pairs_, divide_up(extent.count, 2), p.in.int16_pairs + extent.first / 2, p,
                 token, next, add_pair);

    const uint32_t* x_scales = p.in.int16_pairs + int16_scales_offset(p.in.width) + extent.number;
    HEARTH_UNROLL for (int r = 0; r < height; ++r) {
      const Floats x_scale = splat(read<float>(token_row(x_scales, p, token + r)));
      Sums<1> sums;
      begin_sums<1>(sums, p, extent, token + r);
      HEARTH_UNROLL for (int v = 0; v < panel_vectors; ++v) {
        sums[0][v] = fma(to_floats(dots[r][v]), scales_[v] * x_scale, sums[0][v]);
      }
      end_sums<1>(sums, p, extent, token + r);
    }
  }

 private:
  Column<Ints> pairs_[depth / 2];
  Column<Floats> scales_;
};
#endif

#ifdef HEARTH_BF16_PRODUCT
/// Bfloat16 weights, as they are, against activations rounded to bfloat16. A lane holds a pair.
class Bf16Panel {
 public:
  static constexpr int depth = 2 * span_size;
  static constexpr int height = float_tile_rows;
  static constexpr int stride = 2 * items_in_stride;

  void unpack(const Product& p, Extent extent) {
    for (int v = 0; v < panel_vectors; ++v) {
      alignas(64) uint16_t rows[lanes][depth];
      for (int i = 0; i < lanes; ++i) {
        const std::byte* row = weight_row(p, extent.row + v * lanes + i);
        std::memcpy(rows[i], row + sizeof(uint16_t) * extent.first,
                    sizeof(uint16_t) * extent.count);
        for (int j = extent.count; j % (2 * lanes) != 0; ++j) rows[i][j] = 0;
      }
      for (int i = 0; i < extent.count; i += 2 * lanes) {
        transpose(&rows[0][i], sizeof rows[0], &pairs_[i / 2][v]);
      }
    }
  }

  [[gnu::target("avx512bf16"), gnu::flatten, gnu::noinline]] void multiply(const Product& p,
                                                                           Extent extent, int token,
                                                                           NextPanel& next) const {
    Sums<height> sums;
    begin_sums<height>(sums, p, extent, token);
    add_products(sums, pairs_, divide_up(extent.count, 2), p.in.bf16_pairs + extent.first / 2, p,
                 token, next, [](Floats a, Floats b, Floats c) { return bf16_dot_add(a, b, c); });
    end_sums<height>(sums, p, extent, token);
  }

 private:
  Column<Floats> pairs_[depth / 2];
};
#endif

}  // namespace hearth::cpu::HEARTH_ISA
