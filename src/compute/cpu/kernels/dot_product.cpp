#include "base/arithmetic.h"
#include "compute/cpu/kernels/kernels.h"
#include "compute/cpu/kernels/weight_types.h"

// Products for decoding. Weight rows are read in place, one after another, and each is multiplied
// by up to four rows of activations while it is in registers. Memory bandwidth bounds them.
//
// A row of activations meets the same arithmetic, in the same order, at every tile height.

namespace hearth::cpu::HEARTH_ISA {
namespace {

// The hardware's prefetcher stops at each page boundary, so we run ahead of it.
constexpr size_t prefetch_distance = 2048;

/// The running sums of one weight row against Height quantized rows. Codes meet as integers, four
/// to a lane, and a lane is then scaled by its group's two scales.
template <class Type, int Height>
class IntegerDots {
 public:
  HEARTH_INLINE void add_span(Blocks<typename Type::Block> blocks, const QuantizedSpan* x,
                              int steps) {
    const auto factors = Type::factors(blocks);
    alignas(64) float scales[Height][lanes];
    HEARTH_UNROLL for (int r = 0; r < Height; ++r) {
      const float* x_factors = factors_of<Type::group>(x[r]);
      const Floats first = factors.vector[0] * load(x_factors);
      store(scales[r], first);
      if constexpr (Type::group == 32) {
        offsets_[r] = offsets_[r] + first;
      } else {
        offsets_[r] = fma(factors.vector[1], load(x_factors + lanes), offsets_[r]);
      }
    }
    // A broadcast from memory takes no arithmetic unit, and one from a register does.
    asm("" : "+m"(scales));

    // A sum for this span alone keeps the chain of dependent additions short.
    Floats span_sums[Height];
    for_constant<4>([&]<int Step>() {
      if (Step > 0 && Step >= steps) return;
      const Ints codes = Type::template codes<Step>(blocks);
      HEARTH_UNROLL for (int r = 0; r < Height; ++r) {
        const Floats dots = to_floats(each(dot, codes, load<Ints>(x[r].codes + 64 * Step)));
        const Floats scale = spread<Type::group>(scales[r] + Step * 64 / Type::group);
        span_sums[r] = Step == 0 ? dots * scale : fma(dots, scale, span_sums[r]);
      }
    });
    HEARTH_UNROLL for (int r = 0; r < Height; ++r) sums_[r] = sums_[r] + span_sums[r];
  }

  HEARTH_INLINE float total(int r) const {
    if constexpr (Type::max_code == signed_codes) return sum_lanes(sums_[r]);
    // With groups of 32, only the upper lanes held offsets.
    return sum_lanes(sums_[r] +
                     keep_lanes(offsets_[r], Type::group == 32 ? lanes / 2 : 0, lanes, 0));
  }

 private:
  static constexpr auto dot = [](IntRegister codes, IntRegister activations) {
    return widen(dot_add<Type::max_code>(IntRegister{}, codes, activations));
  };

  Floats sums_[Height] = {};
  Floats offsets_[Height] = {};
};

template <class Type, int Height>
[[gnu::flatten, gnu::noinline]] void integer_dots(const Product& p, int first_row) {
  using Block = typename Type::Block;
  constexpr int span_blocks = span_size / Block::weights;
  const int whole_spans = p.in.width / span_size;
  const int tail = Block::weights == span_size ? 0 : p.in.width % span_size;
  const QuantizedSpan* tile = p.in.spans + first_row * divide_up(p.in.width, span_size);
  float* out = p.out + first_row * p.out_stride;

  for (int i = 0; i < p.count; ++i) {
    const auto* blocks = reinterpret_cast<const Block*>(p.weights + i * p.row_bytes);
    const QuantizedSpan* x = tile;
    IntegerDots<Type, Height> dots;
    for (int span = 0; span < whole_spans; ++span, blocks += span_blocks, x += token_tile) {
      prefetch(blocks, prefetch_distance, span_blocks * sizeof(Block));
      dots.add_span({blocks}, x, 4);
    }
    if (tail > 0) {
      prefetch(blocks, prefetch_distance, span_blocks * sizeof(Block) / 2);
      dots.add_span({blocks, tail / Block::weights - 1}, x, divide_up(tail, 64));
    }
    HEARTH_UNROLL for (int r = 0; r < Height; ++r) out[r * p.out_stride + i] = dots.total(r);
  }
}

/// The running sums of one weight row against Height float rows, in two chains to hide latency.
template <int Height>
class FloatDots {
 public:
  template <class Type>
  HEARTH_INLINE void add(const std::byte* weights, int count, const float* x, int stride) {
    const auto step = [&](Floats* sums, Floats w, int i) {
      HEARTH_UNROLL for (int r = 0; r < Height; ++r) sums[r] =
          fma(w, load(x + r * stride + i), sums[r]);
    };
    const auto at = [&](int i) { return weights + i * Type::item_bytes; };
    int i = 0;
    for (; i + 2 * lanes <= count; i += 2 * lanes) {
      prefetch(at(i), prefetch_distance, 2 * lanes * Type::item_bytes);
      step(even_, Type::load(at(i)), i);
      step(odd_, Type::load(at(i + lanes)), i + lanes);
    }
    for (; i < count; i += lanes) step(even_, load_tail<Type>(at(i), min(lanes, count - i)), i);
  }

  HEARTH_INLINE void store_totals(float* out, int stride) const {
    HEARTH_UNROLL for (int r = 0; r < Height; ++r) out[r * stride] = sum_lanes(even_[r] + odd_[r]);
  }

 private:
  Floats even_[Height] = {};
  Floats odd_[Height] = {};
};

template <class Type, int Height>
[[gnu::flatten, gnu::noinline]] void float_dots(const Product& p, int first_row) {
  const float* x = p.in.floats + first_row * p.in.stride;
  for (int i = 0; i < p.count; ++i) {
    FloatDots<Height> dots;
    dots.template add<Type>(p.weights + i * p.row_bytes, p.in.width, x, p.in.stride);
    dots.store_totals(p.out + first_row * p.out_stride + i, p.out_stride);
  }
}

/// Quantized weights at full precision: decoded a span at a time.
template <int Height>
[[gnu::flatten, gnu::noinline]] void decoded_dots(const Product& p, int first_row) {
  const float* x = p.in.floats + first_row * p.in.stride;
  for (int i = 0; i < p.count; ++i) {
    FloatDots<Height> dots;
    for (int first = 0; first < p.in.width; first += span_size) {
      const int count = min(span_size, p.in.width - first);
      alignas(64) float weights[span_size];
      decode_part(p.type, p.weights + i * p.row_bytes, first, count, weights);
      dots.template add<F32>(reinterpret_cast<const std::byte*>(weights), count, x + first,
                             p.in.stride);
    }
    dots.store_totals(p.out + first_row * p.out_stride + i, p.out_stride);
  }
}

template <int Height>
void dots(const Product& p, int first_row) {
  with_type(p.type, [&]<class Type>(Type) {
    if constexpr (!Quantized<Type>) {
      float_dots<Type, Height>(p, first_row);
    } else if (p.form == Form::Quantized) {
      integer_dots<Type, Height>(p, first_row);
    } else {
      decoded_dots<Height>(p, first_row);
    }
  });
}

}  // namespace

void dot_product(const Product& product) {
  for (int row = 0; row < product.in.rows; row += token_tile) {
    switch (product.in.rows - row) {
      case 1:
        dots<1>(product, row);
        break;
      case 2:
        dots<2>(product, row);
        break;
      default:
        dots<token_tile>(product, row);  // three rows run with a fourth of zeros
    }
  }
}

}  // namespace hearth::cpu::HEARTH_ISA
