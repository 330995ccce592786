#include "base/arithmetic.h"
#include "compute/cpu/kernels/kernels.h"
#include "compute/cpu/kernels/weight_types.h"

// Products for prompts, which arithmetic bounds.
//
// A panel is 16 or 32 weight rows over a few hundred columns, unpacked and transposed so that each
// lane is one weight row. It stays in the first-level cache while all the activations stream past
// it from the second. A tile broadcasts an activation to all lanes, so no sum crosses lanes, and
// the cost of unpacking is shared by every token.

namespace hearth::cpu::HEARTH_ISA {
namespace {

constexpr int panel_rows = panel_vectors * lanes;
static_assert(product_columns % panel_rows == 0 && float_tile_rows <= product_spare_rows);

/// One 32-bit item of each of a panel's rows.
template <class Vector>
using Column = Vector[panel_vectors];

template <int Distance = 1>
HEARTH_INLINE void transpose_registers(IntRegister (&rows)[register_lanes]) {
  constexpr auto low = [](int lane) {
    return lane & Distance ? register_lanes + lane - Distance : lane;
  };
  constexpr auto high = [](int lane) {
    return lane & Distance ? register_lanes + lane : lane + Distance;
  };
  HEARTH_UNROLL for (int i = 0; i < register_lanes; ++i) {
    if (i & Distance) continue;
    const IntRegister a = rows[i];
    const IntRegister b = rows[i | Distance];
    rows[i] = shuffle<low>(a, b);
    rows[i | Distance] = shuffle<high>(a, b);
  }
  if constexpr (2 * Distance < register_lanes) transpose_registers<2 * Distance>(rows);
}

/// Turns one vector from each of 16 rows into one vector in each of 16 columns.
[[gnu::flatten]] void transpose(const void* rows, size_t row_bytes, void* columns) {
  for (int down = 0; down < parts; ++down) {
    for (int across = 0; across < parts; ++across) {
      IntRegister block[register_lanes];
      const char* from = static_cast<const char*>(rows) + down * register_lanes * row_bytes +
                         across * register_bytes;
      char* to = static_cast<char*>(columns) + across * register_lanes * sizeof(Column<Ints>) +
                 down * register_bytes;
      HEARTH_UNROLL for (int i = 0; i < register_lanes; ++i) block[i] =
          read<IntRegister>(from + i * row_bytes);
      transpose_registers(block);
      HEARTH_UNROLL for (int i = 0; i < register_lanes; ++i) {
        std::memcpy(to + i * sizeof(Column<Ints>), &block[i], register_bytes);
      }
    }
  }
}

/// Past the last row, that row again: its results land in the output's padding.
const std::byte* weight_row(const Product& p, int row) {
  return p.weights + min(row, p.count - 1) * p.row_bytes;
}

/// The part of a product that one panel covers.
struct Extent {
  int row;
  int first;  // column
  int count;  // of columns
};

template <int Height>
using Sums = Floats[Height][panel_vectors];

template <int Height>
HEARTH_INLINE void begin_sums(Sums<Height>& sums, const Product& p, Extent extent, int token) {
  HEARTH_UNROLL for (int r = 0; r < Height; ++r) {
    HEARTH_UNROLL for (int v = 0; v < panel_vectors; ++v) {
      sums[r][v] = extent.first == 0
                       ? Floats{}
                       : load(p.out + (token + r) * p.out_stride + extent.row + v * lanes);
    }
  }
}

template <int Height>
HEARTH_INLINE void end_sums(const Sums<Height>& sums, const Product& p, Extent extent, int token) {
  HEARTH_UNROLL for (int r = 0; r < Height; ++r) {
    HEARTH_UNROLL for (int v = 0; v < panel_vectors; ++v) {
      store(p.out + (token + r) * p.out_stride + extent.row + v * lanes, sums[r][v]);
    }
  }
}

/// Quantized weights against quantized activations. A lane holds four codes of its row.
template <int Group, int MaxCode>
class IntegerPanel {
 public:
  static constexpr int depth = 2 * span_size;
  static constexpr int height = token_tile;

  void unpack(const Product& p, Extent extent) {
    const Unpacker unpacker = unpacker_of(p.type);
    for (int s = 0; s * span_size < extent.count; ++s) {
      for (int v = 0; v < panel_vectors; ++v) {
        UnpackedSpan rows[lanes];
        for (int i = 0; i < lanes; ++i) {
          unpacker.unpack(weight_row(p, extent.row + v * lanes + i), extent.first + s * span_size,
                          p.in.width, rows[i]);
        }
        for (int i = 0; i < 4 && s * span_size + 64 * i < extent.count; ++i) {
          transpose(&rows[0].codes[i], sizeof(UnpackedSpan), &spans_[s].codes[i * lanes][v]);
        }
        for (int i = 0; i < Factors<Group>::vectors; ++i) {
          transpose(&rows[0].factors[i], sizeof(UnpackedSpan), &spans_[s].factors[i * lanes][v]);
        }
      }
    }
  }

  [[gnu::flatten, gnu::noinline]] void multiply(const Product& p, Extent extent, int token) const {
    const QuantizedSpan* x = p.in.spans + token * divide_up(p.in.width, span_size) +
                             extent.first / span_size * token_tile;
    Sums<height> sums;
    begin_sums<height>(sums, p, extent, token);
    const Span* span = spans_;
    for (int left = extent.count; left > 0; left -= span_size, ++span, x += token_tile) {
      const int count = min(left, span_size) / Group;
#pragma GCC unroll 1
      for (int group = 0; group < count; ++group) add_group(sums, *span, x, group);
    }
    end_sums<height>(sums, p, extent, token);
  }

 private:
  static constexpr int groups = span_size / Group;
  static constexpr int steps = Group / 4;
  static constexpr int run = min(steps, dot_run(MaxCode));

  struct Span {
    Column<Ints> codes[span_size / 4];
    Column<Floats> factors[2 * groups];
  };

  HEARTH_INLINE static void add_group(Sums<height>& sums, const Span& w, const QuantizedSpan* x,
                                      int group) {
    constexpr auto dot = [](auto... registers) { return dot_add<MaxCode>(registers...); };
    constexpr auto to_ints = [](IntRegister partial) { return widen(partial); };
    Ints partial[height][panel_vectors];
    Ints dots[height][panel_vectors] = {};
    HEARTH_UNROLL for (int step = 0; step < steps; ++step) {
      HEARTH_UNROLL for (int r = 0; r < height; ++r) {
        const Ints four = splat(read<int32_t>(x[r].codes + group * Group + 4 * step));
        HEARTH_UNROLL for (int v = 0; v < panel_vectors; ++v) {
          Ints& sum = partial[r][v];
          sum = each(dot, step % run == 0 ? Ints{} : sum, w.codes[group * steps + step][v], four);
          settle(sum);
          if ((step + 1) % run != 0) continue;
          dots[r][v] = dots[r][v] + each(to_ints, sum);
          settle(dots[r][v]);
        }
      }
    }
    HEARTH_UNROLL for (int r = 0; r < height; ++r) {
      const float* x_factors = factors_of<Group>(x[r]) + group;
      HEARTH_UNROLL for (int v = 0; v < panel_vectors; ++v) {
        Floats& sum = sums[r][v];
        sum = fma(to_floats(dots[r][v]), w.factors[group][v] * splat(x_factors[0]), sum);
        if (MaxCode != signed_codes)
          sum = fma(w.factors[groups + group][v], splat(x_factors[groups]), sum);
      }
    }
  }

  Span spans_[depth / span_size];
};

/// The tile that the two panels below share: `items` columns against 32-bit items of activations.
template <class MultiplyAdd>
HEARTH_INLINE void float_tile(const Column<Floats>* columns, int items, const void* x,
                              const Product& p, Extent extent, int token,
                              MultiplyAdd multiply_add) {
  const char* rows[float_tile_rows];
  HEARTH_UNROLL for (int r = 0; r < float_tile_rows; ++r) {
    rows[r] =
        static_cast<const char*>(x) + sizeof(float) * min(token + r, p.in.rows - 1) * p.in.stride;
  }
  Sums<float_tile_rows> sums;
  begin_sums<float_tile_rows>(sums, p, extent, token);
#pragma GCC unroll 2
  for (int i = 0; i < items; ++i) {
    HEARTH_UNROLL for (int r = 0; r < float_tile_rows; ++r) {
      const Floats item = splat(read<float>(rows[r] + sizeof(float) * i));
      HEARTH_UNROLL for (int v = 0; v < panel_vectors; ++v) {
        sums[r][v] = multiply_add(columns[i][v], item, sums[r][v]);
      }
    }
  }
  end_sums<float_tile_rows>(sums, p, extent, token);
}

/// Weights of any type, decoded, against float activations.
class FloatPanel {
 public:
  static constexpr int depth = span_size;
  static constexpr int height = float_tile_rows;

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

  [[gnu::flatten, gnu::noinline]] void multiply(const Product& p, Extent extent, int token) const {
    float_tile(columns_, extent.count, p.in.floats + extent.first, p, extent, token,
               [](Floats a, Floats b, Floats c) { return fma(a, b, c); });
  }

 private:
  Column<Floats> columns_[depth];
};

#if defined(__AVX512VNNI__)
/// Bfloat16 weights, as they are, against activations rounded to bfloat16. A lane holds a pair.
class Bf16Panel {
 public:
  static constexpr int depth = 2 * span_size;
  static constexpr int height = float_tile_rows;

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
                                                                           Extent extent,
                                                                           int token) const {
    float_tile(pairs_, divide_up(extent.count, 2), p.in.bf16_pairs + extent.first / 2, p, extent,
               token, [](Floats a, Floats b, Floats c) { return bf16_dot_add(a, b, c); });
  }

 private:
  Column<Floats> pairs_[depth / 2];
};
#endif

/// Asks for rows `begin` to `end` - 1 of the panel that comes next.
HEARTH_INLINE void prefetch_panel(const Product& p, Extent extent, int begin, int end) {
  const size_t first_byte = p.row_bytes * extent.first / p.in.width;
  const size_t bytes = p.row_bytes * extent.count / p.in.width;
  for (int row = begin; row < min(end, panel_rows); ++row) {
    prefetch(p.weights, (extent.row + row) * p.row_bytes + first_byte, bytes + cache_line - 1);
  }
}

template <class Panel>
void multiply_by_panels(const Product& p) {
  const auto extent_at = [&](int row, int first) {
    return Extent{row, first, min(Panel::depth, p.in.width - first)};
  };
  const int rows_per_tile = divide_up(panel_rows, divide_up(p.in.rows, Panel::height));
  Panel panel;
  for (int first = 0; first < p.in.width; first += Panel::depth) {
    for (int row = 0; row < p.count; row += panel_rows) {
      const Extent extent = extent_at(row, first);
      // After the last panel comes, most often, the first of the next product on this matrix.
      const Extent next = row + panel_rows < p.count          ? extent_at(row + panel_rows, first)
                          : first + Panel::depth < p.in.width ? extent_at(0, first + Panel::depth)
                                                              : extent_at(p.count, 0);
      panel.unpack(p, extent);
      for (int token = 0, fetched = 0; token < p.in.rows;
           token += Panel::height, fetched += rows_per_tile) {
        if (fetched < panel_rows) prefetch_panel(p, next, fetched, fetched + rows_per_tile);
        panel.multiply(p, extent, token);
      }
    }
  }
}

}  // namespace

void panel_product(const Product& product) {
  if (product.form == Form::Float) return multiply_by_panels<FloatPanel>(product);
#if defined(__AVX512VNNI__)
  if (product.form == Form::Bf16) return multiply_by_panels<Bf16Panel>(product);
#endif
  with_type(product.type, [&]<class Type>(Type) {
    if constexpr (Quantized<Type>) {
      // Where sums are 32 bits wide from the start, all unsigned codes share one instantiation.
      constexpr bool range_matters =
          dot_run(Type::max_code) < span_size || Type::max_code == signed_codes;
      multiply_by_panels<IntegerPanel<Type::group, range_matters ? Type::max_code : 255>>(product);
    }
  });
}

}  // namespace hearth::cpu::HEARTH_ISA
