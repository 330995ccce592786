#include <type_traits>

#include "base/arithmetic.h"
#include "compute/cpu/kernels/band_dots.h"
#include "compute/cpu/kernels/kernels.h"
#include "compute/cpu/kernels/weight_types.h"

// Products for decoding. Weight rows are read in place, and each is multiplied by up to eight rows
// of activations while it is in registers. Memory bandwidth bounds the wide types, and the count of
// vector instructions the narrow ones.
//
// A row of activations meets the same arithmetic, in the same order, at every tile height.

namespace hearth::cpu::HEARTH_ISA {
namespace {

constexpr size_t float_prefetch_distance = 2048;

// With 32 registers of a whole vector, several weight rows can share each load of activations.
constexpr int tall_float_streams = parts == 1 ? 3 : 1;

/// The running sums of one weight row against Height quantized rows. Codes meet as integers, and a
/// group's sum is then multiplied by its two scales.
template <int Group, int MaxCode, int Height>
class IntegerDots {
 public:
  HEARTH_INLINE void multiply(const Ints (&codes)[4], const QuantizedSpan* x) {
    HEARTH_UNROLL for (int r = 0; r < Height; ++r) dots_[r] =
        group_dots<Group, MaxCode>(codes, x[r].codes);
  }

  /// Adds the span that was multiplied last.
  HEARTH_INLINE void scale(const Floats* factors, const QuantizedSpan* x) {
    HEARTH_UNROLL for (int r = 0; r < Height; ++r) {
      sums_[r] = add_scaled_dots<Group>(sums_[r], dots_[r], factors, factors_of<Group>(x[r]));
    }
  }

  HEARTH_INLINE void take_totals(float* out, int stride) {
    HEARTH_UNROLL for (int r = 0; r < Height; ++r) {
      out[r * stride] = total_of<MaxCode>(sums_[r]);
      sums_[r] = {};
    }
  }

 private:
  Ints dots_[Height] = {};
  Floats sums_[Height] = {};
};

/// With the type's unpacking compiled in, for rows of at least one whole span.
///
/// From its load to its sum a span is a longer chain than the processor can look across. So three
/// are in hand: one is scaled, the next multiplied and the third prepared. Rows follow each other
/// without gaps, and this goes on from one to the next.
template <class Type, int Height>
[[gnu::flatten, gnu::noinline]] void integer_dots(const Product p, int first_row) {
  using Block = typename Type::Block;
  constexpr int span_blocks = span_size / Block::weights;
  const int whole_spans = p.in.width / span_size;
  const int tail_blocks = p.in.width / Block::weights % span_blocks;
  const QuantizedSpan* x_start = p.in.spans + first_row * divide_up(p.in.width, span_size);
  const auto* blocks = reinterpret_cast<const Block*>(p.weights);
  const Block* last_span = blocks + (p.count * p.row_bytes / sizeof(Block) - span_blocks);

  IntegerDots<Type::group, Type::max_code, Height> dots;
  const QuantizedSpan* x = x_start;
  Type readers[2];
  int turn = 0;
  const auto multiply = [&](int count) HEARTH_INLINE_LAMBDA {
    prefetch(blocks, dots_prefetch_distance, span_blocks * sizeof(Block));
    readers[turn ^ 1].prepare({min(blocks + count, last_span)});
    Ints codes[4] = {};
    for_constant<4>([&]<int Step>() HEARTH_INLINE_LAMBDA {
      if (64 * Step < count * Block::weights)
        codes[Step] = readers[turn].template codes<Step>({blocks, count - 1});
    });
    dots.multiply(codes, x);
    turn ^= 1;
  };
  const auto advance = [&](int count, int next_count, bool ends_row) HEARTH_INLINE_LAMBDA {
    dots.scale(Type::factors({blocks, count - 1}).vector, x);
    // After the last row comes a span that is never scaled.
    blocks = ends_row ? min(blocks + count, last_span) : blocks + count;
    x = ends_row ? x_start : x + token_tile;
    multiply(next_count);
  };

  readers[turn].prepare({blocks});
  multiply(span_blocks);
  for (int i = 0; i < p.count; ++i) {
    for (int span = 1; span < whole_spans; ++span) advance(span_blocks, span_blocks, false);
    if (tail_blocks > 0) {
      advance(span_blocks, tail_blocks, false);
      advance(tail_blocks, span_blocks, true);
    } else {
      advance(span_blocks, span_blocks, true);
    }
    dots.take_totals(p.out + first_row * p.out_stride + i, p.out_stride);
  }
}

/// The same for any type with these codes, by way of its unpacker.
template <int Group, int MaxCode, int Height>
[[gnu::flatten, gnu::noinline]] void unpacked_dots(const Product p, int first_row) {
  constexpr int batch = 8;  // of spans
  const Unpacker unpacker = unpacker_of(p.type);
  const int spans = divide_up(p.in.width, span_size);
  const size_t batch_bytes = p.row_bytes * min(batch, spans) / spans;
  for (int i = 0; i < p.count; ++i) {
    const std::byte* row = p.weights + i * p.row_bytes;
    IntegerDots<Group, MaxCode, Height> dots;
    const QuantizedSpan* x = p.in.spans + first_row * spans;
    for (int first = 0; first < spans; first += batch) {
      const int count = min(batch, spans - first);
      UnpackedSpan unpacked[batch];
      for (int s = 0; s < count; ++s) {
        unpacker.unpack(row, (first + s) * span_size, p.in.width, unpacked[s]);
      }
      prefetch(row, dots_prefetch_distance + first / batch * batch_bytes, batch_bytes);
      for (int s = 0; s < count; ++s, x += token_tile) {
        dots.multiply(unpacked[s].codes, x);
        dots.scale(unpacked[s].factors, x);
      }
    }
    dots.take_totals(p.out + first_row * p.out_stride + i, p.out_stride);
  }
}

/// A kernel for every type at every height would be slow to compile. Going through the unpacker
/// matters least where arithmetic is slow anyway, and in the grid types, whose readers hold state.
template <class Type, int Height>
constexpr bool has_own_kernel =
    has_byte_products && (Height == 1 || std::is_empty_v<Type> || Dealt<Type>);

/// The running sums of some weight rows against Height float rows.
template <int Streams, int Height>
class FloatDots {
 public:
  template <class Type>
  HEARTH_INLINE void add(const std::byte* const (&weights)[Streams], int count, const float* x,
                         int64_t stride) {
    const auto step = [&](int64_t i, auto load_weights) HEARTH_INLINE_LAMBDA {
      Floats w[Streams];
      HEARTH_UNROLL for (int s = 0; s < Streams; ++s) {
        w[s] = load_weights(weights[s] + i * Type::item_bytes);
      }
      HEARTH_UNROLL for (int r = 0; r < Height; ++r) {
        Floats items = load(x + r * stride + i);
        if constexpr (Streams > 1 && Height >= token_tile) settle(items);  // so it is loaded once
        HEARTH_UNROLL for (int s = 0; s < Streams; ++s) sums_[s][r] = fma(w[s], items, sums_[s][r]);
      }
    };
    const auto whole = [](const std::byte* from) { return Type::load(from); };
    int i = 0;
    for (; i + 2 * lanes <= count; i += 2 * lanes) {
      HEARTH_UNROLL for (const std::byte* row : weights) {
        prefetch(row + i * Type::item_bytes, float_prefetch_distance, 2 * lanes * Type::item_bytes);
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
  constexpr int streams = Height < token_tile ? 2 : tall_float_streams;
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
  with_type(p.type, [&]<class Type>(const Type&) {
    if constexpr (!Quantized<Type>) {
      if constexpr (Height <= token_tile || tall_float_streams > 1)
        return float_dots<Type, Height>(p, first_row);
    } else if constexpr (has_own_kernel<Type, Height>) {
      if constexpr (Height >= token_tile || Dealt<Type>) {
        if (p.form == Form::Quantized) return band_dots<Type, Height>(p, first_row);
      } else if (p.form == Form::Quantized && p.in.width >= span_size) {
        return integer_dots<Type, Height>(p, first_row);
      }
    }
    if constexpr (Height > token_tile) {
      dots<token_tile>(p, first_row);
      dots<token_tile>(p, first_row + token_tile);
    } else if constexpr (Quantized<Type>) {
      if (p.form != Form::Quantized) return decoded_dots<Height>(p, first_row);
      unpacked_dots<Type::group, code_range<Type>(), Height>(p, first_row);
    }
  });
}

}  // namespace

// A kernel that is taller than the rows that are left meets the zeros that fill their tile.
void dot_product(const Product& product) {
  int row = 0;
  for (; product.in.rows - row > token_tile + 1; row += 2 * token_tile)
    dots<2 * token_tile>(product, row);
  for (; product.in.rows - row > 2; row += token_tile) dots<token_tile>(product, row);
  if (product.in.rows - row == 2) dots<2>(product, row);
  if (product.in.rows - row == 1) dots<1>(product, row);
}

}  // namespace hearth::cpu::HEARTH_ISA
