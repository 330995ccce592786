#include "base/arithmetic.h"
#include "compute/cpu/kernels/kernels.h"
#include "compute/cpu/kernels/weight_types.h"

// Products for decoding. Weight rows are read in place, and each is multiplied
// by up to four rows of activations while it is in registers. Memory bandwidth bounds them.
//
// A row of activations meets the same arithmetic, in the same order, at every tile height.

namespace hearth::cpu::HEARTH_ISA {
namespace {

// The hardware's prefetcher stops at each page boundary, so we run ahead of it.
constexpr size_t prefetch_distance = 3072;
constexpr size_t float_prefetch_distance = 2048;  // shared among the streams

/// The running sums of one weight row against Height quantized rows. Codes meet as integers, four
/// to a lane, and a lane is then scaled by its group's two scales.
template <class Type, int Height>
class IntegerDots {
 public:
  using Block = typename Type::Block;
  struct alignas(64) Scales {
    float of_row[Height][lanes];
    Type reader;
  };

  /// Multiplies the weights' scales by the activations', and adds what the offsets contribute.
  HEARTH_INLINE void begin_span(Blocks<Block> blocks, const QuantizedSpan* x, Scales& scales) {
    scales.reader.prepare(blocks);
    const auto factors = Type::factors(blocks);
    HEARTH_UNROLL for (int r = 0; r < Height; ++r) {
      const float* x_factors = factors_of<Type::group>(x[r]);
      const Floats first = factors.vector[0] * load(x_factors);
      store(scales.of_row[r], first);
      if constexpr (Type::group == 32) {
        offsets_[r] = offsets_[r] + first;
      } else {
        offsets_[r] = fma(factors.vector[1], load(x_factors + lanes), offsets_[r]);
      }
    }
  }

  HEARTH_INLINE void end_span(Blocks<Block> blocks, const QuantizedSpan* x, const Scales& scales) {
    // A sum for this span alone keeps the chain of dependent additions short.
    Floats span_sums[Height];
    for_constant<4>([&]<int Step>() HEARTH_INLINE_LAMBDA {
      if (64 * Step >= (blocks.last + 1) * Block::weights && Step > 0) return;
      const Ints codes = scales.reader.template codes<Step>(blocks);
      HEARTH_UNROLL for (int r = 0; r < Height; ++r) {
        const Floats dots = to_floats(each(dot, codes, load<Ints>(x[r].codes + 64 * Step)));
        const Floats scale = spread<Type::group>(scales.of_row[r] + Step * 64 / Type::group);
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
[[gnu::flatten, gnu::noinline]] void integer_dots(const Product p, int first_row) {
  using Block = typename Type::Block;
  using Dots = IntegerDots<Type, Height>;
  constexpr int span_blocks = span_size / Block::weights;
  const int whole_spans = p.in.width / span_size;
  const int tail_blocks = p.in.width / Block::weights % span_blocks;
  const QuantizedSpan* x = p.in.spans + first_row * divide_up(p.in.width, span_size);
  const QuantizedSpan* x_tail = x + whole_spans * token_tile;
  float* out = p.out + first_row * p.out_stride;

  for (int i = 0; i < p.count; ++i) {
    const auto* row = reinterpret_cast<const Block*>(p.weights + i * p.row_bytes);
    const Blocks<Block> tail{row + whole_spans * span_blocks, tail_blocks - 1};
    Dots dots;
    // Scales take long to work out, so each span's are started a span early.
    typename Dots::Scales scales[2], tail_scales;
    if (whole_spans > 0) dots.begin_span({row}, x, scales[0]);
    if (tail_blocks > 0) dots.begin_span(tail, x_tail, tail_scales);
    for (int64_t span = 0; span < whole_spans; ++span) {
      const Block* blocks = row + span * span_blocks;
      prefetch(blocks, prefetch_distance, span_blocks * sizeof(Block));
      if (span + 1 < whole_spans)
        dots.begin_span({blocks + span_blocks}, x + (span + 1) * token_tile,
                        scales[(span + 1) & 1]);
      dots.end_span({blocks}, x + span * token_tile, scales[span & 1]);
    }
    if (tail_blocks > 0) {
      prefetch(tail.first, prefetch_distance, span_blocks * sizeof(Block) / 2);
      dots.end_span(tail, x_tail, tail_scales);
    }
    HEARTH_UNROLL for (int r = 0; r < Height; ++r) out[r * p.out_stride + i] = dots.total(r);
  }
}

/// The running sums of some weight rows against Height float rows.
template <int Streams, int Height>
class FloatDots {
 public:
  template <class Type>
  HEARTH_INLINE void add(const std::byte* const (&weights)[Streams], int count, const float* x,
                         int64_t stride) {
    const auto step = [&](int64_t i, auto load_weights) HEARTH_INLINE_LAMBDA {
      HEARTH_UNROLL for (int s = 0; s < Streams; ++s) {
        const Floats w = load_weights(weights[s] + i * Type::item_bytes);
        HEARTH_UNROLL for (int r = 0; r < Height; ++r) sums_[s][r] =
            fma(w, load(x + r * stride + i), sums_[s][r]);
      }
    };
    const auto whole = [](const std::byte* from) { return Type::load(from); };
    int i = 0;
    for (; i + 2 * lanes <= count; i += 2 * lanes) {
      HEARTH_UNROLL for (const std::byte* row : weights) {
        prefetch(row + i * Type::item_bytes, float_prefetch_distance / Streams,
                 2 * lanes * Type::item_bytes);
      }
      step(i, whole);
      step(i + lanes, whole);
    }
    for (; i < count; i += lanes) {
      step(i, [&](const std::byte* from) { return load_tail<Type>(from, min(lanes, count - i)); });
    }
  }

  HEARTH_INLINE void store_totals(int s, float* out, int stride) const {
    HEARTH_UNROLL for (int r = 0; r < Height; ++r) out[r * stride] = sum_lanes(sums_[s][r]);
  }

 private:
  Floats sums_[Streams][Height] = {};
};

/// Floats take so little arithmetic that one stream cannot keep a core busy, so rows from different
/// parts of the matrix are read side by side. A part that has run out repeats the last row.
template <class Type, int Height>
[[gnu::flatten, gnu::noinline]] void float_dots(const Product p, int first_row) {
  constexpr int streams = token_tile / Height;
  const float* x = p.in.floats + first_row * p.in.stride;
  float* out = p.out + first_row * p.out_stride;
  const int part = divide_up(p.count, streams);
  for (int i = 0; i < part; ++i) {
    const auto row = [&](int s) { return min(s * part + i, p.count - 1); };
    const std::byte* weights[streams];
    HEARTH_UNROLL for (int s = 0; s < streams; ++s) weights[s] = p.weights + row(s) * p.row_bytes;
    FloatDots<streams, Height> dots;
    dots.template add<Type>(weights, p.in.width, x, p.in.stride);
    HEARTH_UNROLL for (int s = 0; s < streams; ++s)
        dots.store_totals(s, out + row(s), p.out_stride);
  }
}

/// Quantized weights at full precision: decoded a span at a time.
template <int Height>
[[gnu::flatten, gnu::noinline]] void decoded_dots(const Product& p, int first_row) {
  const float* x = p.in.floats + first_row * p.in.stride;
  for (int i = 0; i < p.count; ++i) {
    FloatDots<1, Height> dots;
    for (int first = 0; first < p.in.width; first += span_size) {
      const int count = min(span_size, p.in.width - first);
      alignas(64) float weights[span_size];
      decode_part(p.type, p.weights + i * p.row_bytes, first, count, weights);
      dots.template add<F32>({reinterpret_cast<const std::byte*>(weights)}, count, x + first,
                             p.in.stride);
    }
    dots.store_totals(0, p.out + first_row * p.out_stride + i, p.out_stride);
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
