#pragma once

#include "compute/cpu/kernels/vector.h"
#include "formats/blocks.h"

// The one place where the CPU kernels learn how each weight type is packed.
//
// Every quantized type is read as weight = scale * code + offset, a span at a time:
//   group        how many weights share a scale and an offset
//   max_code     the largest code, or signed_codes, which have no offset
//   factors()    each group's scale, and then each group's offset
//   codes<i>()   codes 64 i to 64 i + 63, as bytes

namespace hearth::cpu::HEARTH_ISA {

/// The blocks of one span. In a row's last, short span, those past the end read as the last one.
template <class Block>
struct Blocks {
  const Block* first;
  int last = span_size / Block::weights - 1;

  HEARTH_INLINE const Block& operator[](int i) const { return first[min(i, last)]; }
};

template <int Group>
struct Factors {
  static constexpr int groups = span_size / Group;
  static constexpr int vectors = 2 * groups / lanes;
  Floats vector[vectors];
};

template <class Block>
HEARTH_INLINE Halves8 gather(Blocks<Block> b, uint16_t Block::* field) {
  return Halves8{b[0].*field, b[1].*field, b[2].*field, b[3].*field,
                 b[4].*field, b[5].*field, b[6].*field, b[7].*field};
}

HEARTH_INLINE Floats halves_of(float low, float high) {
  return keep_lanes(splat(low), 0, lanes / 2, high);
}

/// For small blocks with weight = d * (code - Zero).
template <int Zero, class Block>
HEARTH_INLINE Factors<32> centred_factors(Blocks<Block> b) {
  const Halves8 d = gather(b, &Block::d);
  return {from_f16(d, d) * halves_of(1, -Zero)};
}

/// For small blocks with weight = d * code + m.
template <class Block>
HEARTH_INLINE Factors<32> offset_factors(Blocks<Block> b) {
  return {from_f16(gather(b, &Block::d), gather(b, &Block::m))};
}

template <int Step, class Block>
HEARTH_INLINE Ints small_block_codes(Blocks<Block> b) {
  const Block& first = b[2 * Step];
  const Block& second = b[2 * Step + 1];
  const Ints low = alternate_nibbles(load_each_twice(first.nibbles, second.nibbles));
  if constexpr (requires { first.high; }) {
    return low | load_fifth_bits(first.high, second.high);
  } else {
    return low;
  }
}

template <class SmallBlock, int MaxCode>
struct SmallType {
  using Block = SmallBlock;
  static constexpr int group = 32;
  static constexpr int max_code = MaxCode;

  HEARTH_INLINE static Factors<32> factors(Blocks<Block> b) {
    if constexpr (requires { b[0].m; }) {
      return offset_factors(b);
    } else {
      return centred_factors<(MaxCode + 1) / 2>(b);
    }
  }
  template <int Step>
  HEARTH_INLINE static Ints codes(Blocks<Block> b) {
    return small_block_codes<Step>(b);
  }
};

using Q40 = SmallType<BlockQ40, 15>;
using Q41 = SmallType<BlockQ41, 15>;
using Q50 = SmallType<BlockQ50, 31>;
using Q51 = SmallType<BlockQ51, 31>;

struct Q80 {
  using Block = BlockQ80;
  static constexpr int group = 32;
  static constexpr int zero = codes_must_be_unsigned ? 128 : 0;
  static constexpr int max_code = codes_must_be_unsigned ? 255 : signed_codes;

  HEARTH_INLINE static Factors<32> factors(Blocks<Block> b) { return centred_factors<zero>(b); }
  template <int Step>
  HEARTH_INLINE static Ints codes(Blocks<Block> b) {
    return load_halves(b[2 * Step].codes, b[2 * Step + 1].codes) ^ splat_byte(zero);
  }
};

/// Of the three words of scales, the first holds scales 0-3 and the second mins 0-3, in 6 bits. The
/// last four of each take their low bits from the third word and their top two from what is left.
template <class Block>
HEARTH_INLINE Factors<32> six_bit_factors(const Block& block) {
  const auto words = read<Words4>(&block);  // word 0 is d and dmin
  const Words4 low = __builtin_shufflevector(words, words, 1, 3, 2, 3) >> Words4{0, 0, 0, 4};
  const Words4 high = __builtin_shufflevector(words, words, 1, 1, 2, 2) >> 2;
  const Words4 scales_and_mins = (low & Words4{0x3F3F3F3F, 0x0F0F0F0F, 0x3F3F3F3F, 0x0F0F0F0F}) |
                                 (high & Words4{0, 0x30303030, 0, 0x30303030});
  return {to_floats(from_i8(scales_and_mins)) * (spread_f16_pair(&block) * halves_of(1, -1))};
}

struct Q4K {
  using Block = BlockQ4K;
  static constexpr int group = 32;
  static constexpr int max_code = 15;

  HEARTH_INLINE static Factors<32> factors(Blocks<Block> b) { return six_bit_factors(b[0]); }
  template <int Step>
  HEARTH_INLINE static Ints codes(Blocks<Block> b) {
    return bit_field<15, 0, 4>(load_twice(b[0].nibbles + 32 * Step));
  }
};

struct Q5K {
  using Block = BlockQ5K;
  static constexpr int group = 32;
  static constexpr int max_code = 31;

  HEARTH_INLINE static Factors<32> factors(Blocks<Block> b) { return six_bit_factors(b[0]); }
  template <int Step>
  HEARTH_INLINE static Ints codes(Blocks<Block> b) {
    return bit_field<15, 0, 4>(load_twice(b[0].nibbles + 32 * Step)) |
           bit_field<16, 2 * Step - 4, 2 * Step - 3>(load_twice(b[0].high));
  }
};

struct Q6K {
  using Block = BlockQ6K;
  static constexpr int group = 16;
  static constexpr int max_code = 63;

  HEARTH_INLINE static Factors<16> factors(Blocks<Block> b) {
    const Halves8 d = Halves8{} + b[0].d;
    const Floats scales = to_floats(from_i8(read<Words4>(b[0].scales))) * from_f16(d, d);
    return {scales, scales * splat(-32.0F)};
  }
  template <int Step>
  HEARTH_INLINE static Ints codes(Blocks<Block> b) {
    constexpr int half = Step / 2;
    constexpr int shift = 4 * (Step % 2);
    return bit_field<15, shift>(load<Ints>(b[0].nibbles + 64 * half)) |
           bit_field<48, shift - 4, shift - 2>(load_twice(b[0].high + 32 * half));
  }
};

// A float type has the size of an item, and load() for a vector of them.

struct F32 {
  static constexpr int item_bytes = 4;
  HEARTH_INLINE static Floats load(const void* from) { return HEARTH_ISA::load(from); }
};

struct F16 {
  static constexpr int item_bytes = 2;
  HEARTH_INLINE static Floats load(const void* from) { return load_f16(from); }
};

struct Bf16 {
  static constexpr int item_bytes = 2;
  HEARTH_INLINE static Floats load(const void* from) { return load_bf16(from); }
};

template <class Type>
concept Quantized = requires { Type::max_code; };

/// The last `count` items of a row, fewer than a vector, followed by zeros.
template <class Type>
HEARTH_INLINE Floats load_tail(const std::byte* from, int count) {
  std::byte padded[lanes * Type::item_bytes] = {};
  std::memcpy(padded, from, static_cast<size_t>(count) * Type::item_bytes);
  return Type::load(padded);
}

/// Calls visit(Type{}) with the type's description.
template <class Visit>
HEARTH_INLINE auto with_type(DType type, Visit visit) {
  switch (type) {
    case DType::F32:
      return visit(F32{});
    case DType::F16:
      return visit(F16{});
    case DType::BF16:
      return visit(Bf16{});
    case DType::Q8_0:
      return visit(Q80{});
    case DType::Q4_0:
      return visit(Q40{});
    case DType::Q4_1:
      return visit(Q41{});
    case DType::Q5_0:
      return visit(Q50{});
    case DType::Q5_1:
      return visit(Q51{});
    case DType::Q4_K:
      return visit(Q4K{});
    case DType::Q5_K:
      return visit(Q5K{});
    case DType::Q6_K:
      return visit(Q6K{});
  }
  __builtin_trap();
}

/// The activations' scales and sums that line up with Factors<Group>.
template <int Group>
HEARTH_INLINE const float* factors_of(const QuantizedSpan& span) {
  return Group == 32 ? span.by32 : span.by16;
}

}  // namespace hearth::cpu::HEARTH_ISA
