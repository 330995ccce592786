#pragma once

#include "compute/cpu/kernels/next_panel.h"
#include "compute/cpu/kernels/weight_types.h"

namespace hearth::cpu::HEARTH_ISA {

/// One span of each of a panel's rows. A lane holds four codes of its row.
struct PanelSpan {
  Column<Ints> codes[span_size / 4];
  Column<Floats> factors[2 * lanes];
};

[[gnu::noinline]] inline void unpack_spans(const Product& p, Extent extent, int factor_vectors,
                                           PanelSpan* spans) {
  const Unpacker unpacker = unpacker_of(p.type);
  for (int s = 0; s * span_size < extent.count; ++s) {
    for (int v = 0; v < panel_vectors; ++v) {
      UnpackedSpan rows[lanes];
      for (int i = 0; i < lanes; ++i) {
        unpacker.unpack(weight_row(p, extent.row + v * lanes + i), extent.first + s * span_size,
                        p.in.width, rows[i]);
      }
      for (int i = 0; i < 4 && s * span_size + 64 * i < extent.count; ++i) {
        transpose(&rows[0].codes[i], sizeof(UnpackedSpan), &spans[s].codes[i * lanes][v]);
      }
      for (int i = 0; i < factor_vectors; ++i) {
        transpose(&rows[0].factors[i], sizeof(UnpackedSpan), &spans[s].factors[i * lanes][v]);
      }
    }
  }
}

/// Quantized weights against quantized activations.
///
/// The floats that follow each group's products compete with those for the multipliers. If the
/// weights are Centred, their offsets move to the activations' side, and two steps do for three.
template <int Group, int MaxCode, bool Centred>
class IntegerPanel {
 public:
  static constexpr int depth = 2 * span_size;
  static constexpr int height = token_tile;
  static constexpr int stride = Group;

  void unpack(const Product& p, Extent extent) {
    zero_ = static_cast<float>(unpacker_of(p.type).zero);
    unpack_spans(p, extent, Centred ? 1 : Factors<Group>::vectors, spans_);
  }

  [[gnu::flatten, gnu::noinline]] void multiply(const Product& p, Extent extent, int token,
                                                NextPanel& next) const {
    const QuantizedSpan* x = p.in.spans + token * divide_up(p.in.width, span_size) +
                             extent.first / span_size * token_tile;
    Sums<height> sums;
    begin_sums<height>(sums, p, extent, token);
    const PanelSpan* span = spans_;
    for (int left = extent.count; left > 0; left -= span_size, ++span, x += token_tile) {
      const int count = min(left, span_size) / Group;
      TileFactors factors;
      if constexpr (moves_offsets) move_offsets(x, factors);
#pragma GCC unroll 1
      for (int group = 0; group < count; ++group) {
        next.step();
        add_group(sums, *span, x, factors, group);
      }
    }
    end_sums<height>(sums, p, extent, token);
  }

 private:
  static constexpr int groups = span_size / Group;
  static constexpr int steps = Group / 4;
  static constexpr int run = min(steps, dot_run(MaxCode));
  static constexpr bool moves_offsets = Centred && MaxCode != signed_codes;

  /// Each token's last vector of factors, times -zero.
  using TileFactors = float[height][lanes];

  HEARTH_INLINE void move_offsets(const QuantizedSpan* x, TileFactors& moved) const {
    HEARTH_UNROLL for (int r = 0; r < height; ++r)
        store(moved[r], load(factors_of<Group>(x[r]) + 2 * groups - lanes) * splat(-zero_));
  }

  HEARTH_INLINE static void add_group(Sums<height>& sums, const PanelSpan& w,
                                      const QuantizedSpan* x, const TileFactors& moved, int group) {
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
        const Floats dot_sum = to_floats(dots[r][v]);
        if constexpr (moves_offsets) {
          const Floats offset = splat(moved[r][lanes - groups + group]);
          sum = fma(w.factors[group][v], fma(dot_sum, splat(x_factors[0]), offset), sum);
        } else {
          sum = fma(dot_sum, w.factors[group][v] * splat(x_factors[0]), sum);
        }
        if (!Centred) sum = fma(w.factors[groups + group][v], splat(x_factors[groups]), sum);
      }
    }
  }

  PanelSpan spans_[depth / span_size];
  float zero_ = 0;
};

}  // namespace hearth::cpu::HEARTH_ISA
