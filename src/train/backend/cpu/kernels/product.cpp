#include "train/backend/cpu/kernels/kernels.h"

// Products, which arithmetic bounds. Both factors are packed first, which also takes care of
// transposes and ragged edges: the left as [run][row][word], and the right as
// [panel][run][word][column]. A panel's run stays in the first-level cache while a block's rows
// pass.
//
// In 16 bits, each run of 256 items is scaled to a length just under 2^15, so that no dot product
// of two can overflow. An item then has about 11 bits, where bfloat16 has 8.

namespace hearth::cpu::HEARTH_ISA::training {
namespace {

static_assert(row_unit % float_tile_rows == 0 && row_unit % lanes == 0 &&
              column_unit % panel_rows == 0);

constexpr float run_length = 32000;

/// Sixteen lines of a factor over one run. What lies outside the matrix reads as zero.
struct Patch {
  HEARTH_INLINE Patch(const PackedProduct& product, const Factor& factor, int line, int run)
      : in_16_bits(product.in_16_bits),
        first(run * (in_16_bits ? 2 : 1) * run_words),
        depth(min(product.op.depth() - first, (in_16_bits ? 2 : 1) * run_words)),
        words(round_up(in_16_bits ? divide_up(depth, 2) : depth, lanes)),
        lines(min((factor.transposed ? factor.source.columns : factor.source.rows) - line, lanes)),
        stride(factor.source.stride),
        start(factor.transposed ? at(factor.source, first, line) : at(factor.source, line, first)) {
  }

  bool in_16_bits;
  int first, depth, words, lines;
  int64_t stride;
  const float* start;
};

/// From a source that has a line in a row, to [line][run_words].
[[gnu::noinline]] void pack_along(const Patch& patch, uint32_t* to, float* scales) {
  for (int line = 0; line < lanes; ++line, to += run_words) {
    const int depth = line < patch.lines ? patch.depth : 0;
    const float* from = patch.start + line * patch.stride;
    if (!patch.in_16_bits) {
      for (int k = 0; k < patch.words; k += lanes) store(to + k, load_up_to(from + k, depth - k));
      continue;
    }
#ifdef HEARTH_INT16_PRODUCT
    Floats squares[] = {splat(0.0F), splat(0.0F)};
    for (int k = 0; k < depth; k += 2 * lanes) {
      HEARTH_UNROLL for (int i = 0; i < 2; ++i) {
        const Floats x = load_up_to(from + k + i * lanes, depth - k - i * lanes);
        squares[i] = fma(x, x, squares[i]);
      }
    }
    const float step =
        __builtin_sqrtf(sum_lanes(squares[0] + squares[1]) + 1e-35F) * (1 / run_length);
    scales[line] = step;
    for (int k = 0; k < 2 * patch.words; k += lanes)
      store_i16(to + k / 2, round_to_ints(1 / step * load_up_to(from + k, depth - k)));
#else
    static_cast<void>(scales);
#endif
  }
}

/// From a source that has a line in a column, to [word][panel_rows].
[[gnu::noinline]] void pack_across(const Patch& patch, uint32_t* to, float* scales) {
  const auto fetch = [&](int k) HEARTH_INLINE_LAMBDA {
    __builtin_prefetch(patch.start + k * patch.stride + 2 * lanes, 0, 2);  // for a later patch
    return k < patch.depth ? load_up_to(patch.start + k * patch.stride, patch.lines) : splat(0.0F);
  };
  if (!patch.in_16_bits) {
    for (int k = 0; k < patch.words; ++k) store(to + k * panel_rows, fetch(k));
    return;
  }
  Floats items[2 * run_words];
  Floats squares[] = {splat(1e-35F), splat(0.0F)};
  for (int k = 0; k < 2 * patch.words; k += 2) {
    HEARTH_UNROLL for (int i = 0; i < 2; ++i) {
      const Floats x = fetch(k + i);
      store(&items[k + i], x);
      squares[i] = fma(x, x, squares[i]);
    }
  }
  const Floats step = 1 / run_length * root(squares[0] + squares[1]);
  store(scales, step);
  const Floats gain = splat(1.0F) / step;
  // The shift that rounds leaves the integer in the low 16 bits.
  const auto rounded = [&](int k) {
    return bits_of(fma(load(&items[k]), gain, splat(rounding_shift)));
  };
  for (int k = 0; k < patch.words; ++k)
    store(to + k * panel_rows, (rounded(2 * k) & splat(0xFFFF)) | rounded(2 * k + 1) << 16);
}

HEARTH_INLINE int64_t left_index(const PackedProduct& product, int row, int run) {
  return int64_t{run} * product.left.lines + row;
}

HEARTH_INLINE int64_t panel_index(const PackedProduct& product, int column, int run) {
  return (int64_t{column} / panel_rows * product.runs + run) * panel_rows;
}

using Block = Floats[max_block_rows][max_block_columns / lanes];

/// Adds one run of a panel to the rows of a block, which start at zero on the first.
template <bool In16Bits>
[[gnu::flatten, gnu::noinline]] void add_run(const PackedProduct& product, Range rows, int column,
                                             int run, Floats* sums) {
  const int depth = min(product.op.depth() - run * (In16Bits ? 2 : 1) * run_words,
                        (In16Bits ? 2 : 1) * run_words);
  const int64_t panel = panel_index(product, column, run);
  const uint32_t* right = product.right.words + panel * run_words;
  const auto right_vector = [&](int64_t k, int v) { return right + k * panel_rows + v * lanes; };
  for (int row = rows.first; row < rows.end; row += float_tile_rows) {
    const uint32_t* left = product.left.words + left_index(product, row, run) * run_words;
    const auto sum = [&](int r, int v) {
      return sums + (row - rows.first + r) * (max_block_columns / lanes) + v;
    };
    const auto for_tile = [](auto body) HEARTH_INLINE_LAMBDA {
      HEARTH_UNROLL for (int r = 0; r < float_tile_rows; ++r) {
        HEARTH_UNROLL for (int v = 0; v < panel_vectors; ++v) body(r, v);
      }
    };
    const auto so_far = [&](int r, int v) { return run > 0 ? load(sum(r, v)) : splat(0.0F); };
    if constexpr (!In16Bits) {
      TileSums<Floats> tile;
      for_tile([&](int r, int v) { tile[r][v] = so_far(r, v); });
      add_tile_products(
          tile, depth, [&](int r, int64_t k) { return read<float>(left + r * run_words + k); },
          [&](int64_t k, int v) { return load(right_vector(k, v)); },
          [](Floats a, Floats b, Floats c) { return fma(a, b, c); });
      for_tile([&](int r, int v) { store(sum(r, v), tile[r][v]); });
    } else {
#ifdef HEARTH_INT16_PRODUCT
      TileSums<Ints> tile = {};
      add_tile_products(
          tile, divide_up(depth, 2),
          [&](int r, int64_t k) { return read<int32_t>(left + r * run_words + k); },
          [&](int64_t k, int v) { return load<Ints>(right_vector(k, v)); },
          [](Ints a, Ints b, Ints c) {
            return each([](auto... registers) { return int16_dot_add(registers...); }, a, b, c);
          });
      const float* left_scales = product.left.scales + left_index(product, row, run);
      for_tile([&](int r, int v) {
        const Floats step = left_scales[r] * load(product.right.scales + panel + v * lanes);
        store(sum(r, v), fma(to_floats(tile[r][v]), step, so_far(r, v)));
      });
#endif
    }
  }
}

[[gnu::flatten, gnu::noinline]] void finish_block(const Product op, Range rows, Range columns,
                                                  const Block& block) {
  for (int r = rows.first; r < min(rows.end, op.out.rows); ++r) {
    for (int c = columns.first; c < min(columns.end, op.out.columns); c += lanes) {
      const int available = op.out.columns - c;
      Floats x = op.alpha * load(&block[r - rows.first][(c - columns.first) / lanes]);
      if (op.addend) x = fma(splat(op.beta), load_up_to(at(op.addend, r, c), available), x);
      if (op.finish == Finish::ReluSquared) x = positive_part(x) * positive_part(x);
      if (op.finish == Finish::ReluSquaredBackward)
        x = 2 * x * root(load_up_to(at(op.saved, r, c), available));
      store_up_to(at(op.out, r, c), x, available);
    }
  }
}

/// Asks for some rows of what finish_block() will touch.
HEARTH_INLINE void prefetch_rows(const Product& op, Range rows, Range columns) {
  const Matrix& input = op.addend ? op.addend : op.saved;
  for (int r = rows.first; r < rows.end; ++r) {
    for (int c = columns.first; c < columns.end; c += lanes) {
      __builtin_prefetch(at(op.out, r, c), 1, 2);
      if (input) __builtin_prefetch(at(input, r, c), 0, 2);
    }
  }
}

}  // namespace

void pack_left(const PackedProduct& product, Range lines, int run) {
  for (int line = lines.first; line < lines.end; line += lanes) {
    const Patch patch(product, product.left, line, run);
    const int64_t index = left_index(product, line, run);
    uint32_t* to = product.left.words + index * run_words;
    if (!product.left.transposed) {
      pack_along(patch, to, product.left.scales + index);
      continue;
    }
    alignas(64) uint32_t across[run_words][panel_rows];
    pack_across(patch, across[0], product.left.scales + index);
    for (int k = 0; k < patch.words; k += lanes)
      transpose(across[k], sizeof across[0], to + k, run_words * sizeof *to);
  }
}

void pack_right(const PackedProduct& product, Range lines, int run) {
  for (int line = lines.first; line < lines.end; line += lanes) {
    const Patch patch(product, product.right, line, run);
    const int64_t panel = panel_index(product, line, run);
    uint32_t* to = product.right.words + panel * run_words + line % panel_rows;
    float* scales = product.right.scales + panel + line % panel_rows;
    if (product.right.transposed) {
      pack_across(patch, to, scales);
      continue;
    }
    alignas(64) uint32_t along[lanes][run_words];
    pack_along(patch, along[0], scales);
    for (int k = 0; k < patch.words; k += lanes)
      transpose(&along[0][k], sizeof along[0], to + k * panel_rows);
  }
}

void multiply(const PackedProduct& product, Range rows, Range columns) {
  alignas(64) Block block;
  for (int run = 0; run < product.runs; ++run) {
    for (int column = columns.first; column < columns.end; column += panel_rows) {
      if (run == product.runs - 1) prefetch_rows(product.op, rows, {column, column + panel_rows});
      Floats* sums = &block[0][(column - columns.first) / lanes];
      (product.in_16_bits ? add_run<true> : add_run<false>)(product, rows, column, run, sums);
    }
  }
  finish_block(product.op, rows, columns, block);
}

}  // namespace hearth::cpu::HEARTH_ISA::training
