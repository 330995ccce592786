#pragma once

#include "compute/cpu/kernels/quantized_type.h"

// The types with blocks of 32 or 64 weights.

namespace hearth::cpu::HEARTH_ISA {

template <class Block, class Field>
HEARTH_INLINE Halves8 gather(Blocks<Block> b, Field Block::* field) {
  return Halves8{b[0].*field, b[1].*field, b[2].*field, b[3].*field,
                 b[4].*field, b[5].*field, b[6].*field, b[7].*field};
}

/// For weight = d * (code - Zero).
template <int Zero, class Block>
HEARTH_INLINE Factors<32> small_block_factors(Blocks<Block> b) {
  const Halves8 d = gather(b, &Block::d);
  return centred_factors<32, Zero>(from_f16(d, d));
}

template <int Step, class Block>
HEARTH_INLINE Ints small_block_nibbles(Blocks<Block> b) {
  return alternate_nibbles(load_each_twice(b[2 * Step].nibbles, b[2 * Step + 1].nibbles));
}

template <class Block, int MaxCode, int Zero = free_offsets>
struct LinearSmallType : QuantizedType<Block, 32, MaxCode, Zero> {
  HEARTH_INLINE static Factors<32> factors(Blocks<Block> b) {
    if constexpr (Zero == free_offsets) {
      const auto pair = [&](int i) HEARTH_INLINE_LAMBDA { return read<uint32_t>(&b[i]); };  // d, m
      const auto low = Halves8(Words4{pair(0), pair(1), pair(2), pair(3)});
      const auto high = Halves8(Words4{pair(4), pair(5), pair(6), pair(7)});
      return {from_f16(__builtin_shufflevector(low, high, 0, 2, 4, 6, 8, 10, 12, 14),
                       __builtin_shufflevector(low, high, 1, 3, 5, 7, 9, 11, 13, 15))};
    } else {
      return small_block_factors<Zero>(b);
    }
  }
  template <int Step>
  HEARTH_INLINE static Ints codes(Blocks<Block> b) {
    const Ints low = small_block_nibbles<Step>(b);
    if constexpr (requires { b[0].high; }) {
      return low | load_fifth_bits(b[2 * Step].high, b[2 * Step + 1].high);
    } else {
      return low;
    }
  }
};

using Q40 = LinearSmallType<BlockQ40, 15, 8>;
using Q41 = LinearSmallType<BlockQ41, 15>;
using Q50 = LinearSmallType<BlockQ50, 31, 16>;
using Q51 = LinearSmallType<BlockQ51, 31>;

struct Q80 : QuantizedType<BlockQ80, 32, byte_max_code, byte_zero> {
  HEARTH_INLINE static Factors<32> factors(Blocks<Block> b) {
    return small_block_factors<byte_zero>(b);
  }
  template <int Step>
  HEARTH_INLINE static Ints codes(Blocks<Block> b) {
    return load_halves(b[2 * Step].codes, b[2 * Step + 1].codes) ^ splat_byte(byte_zero);
  }
};

struct Iq4Nl : QuantizedType<BlockIq4Nl, 32, byte_max_code, byte_zero> {
  HEARTH_INLINE static Factors<32> factors(Blocks<Block> b) {
    return small_block_factors<byte_zero>(b);
  }
  template <int Step>
  HEARTH_INLINE static Ints codes(Blocks<Block> b) {
    return values_of<byte_zero>(iq4_values, small_block_nibbles<Step>(b));
  }
};

struct Mxfp4 : QuantizedType<BlockMxfp4, 32, 24, 12> {
  /// The exponent is a float's own. So the least of them, 2^-127, reads as 0.
  HEARTH_INLINE static Factors<32> factors(Blocks<Block> b) {
    const Halves8 powers = gather(b, &Block::exponent) << 7;
    return centred_factors<32, zero>(from_bf16_twice(powers), 0.5F);
  }
  template <int Step>
  HEARTH_INLINE static Ints codes(Blocks<Block> b) {
    return values_of<zero>(doubled_fp4_values, small_block_nibbles<Step>(b));
  }
};

/// The first four bytes of each of four blocks.
template <class Block>
HEARTH_INLINE Words4 first_words(Blocks<Block> b) {
  return Words4{read<uint32_t>(&b[0]), read<uint32_t>(&b[1]), read<uint32_t>(&b[2]),
                read<uint32_t>(&b[3])};
}

struct Nvfp4 : QuantizedType<BlockNvfp4, 16, Mxfp4::max_code, Mxfp4::zero> {
  /// A scale has the bits of a float16 that is 256 times smaller.
  HEARTH_INLINE static Factors<16> factors(Blocks<Block> b) {
    const auto all = Bytes16(first_words(b));
    const auto pairs = Halves8(all & 0x7F & Bytes16(all != Block::nan));
    const Halves8 even = (pairs & 0xFF) << 7, odd = (pairs >> 8) << 7;
    const Floats scales = from_f16(__builtin_shufflevector(even, odd, 0, 8, 1, 9, 2, 10, 3, 11),
                                   __builtin_shufflevector(even, odd, 4, 12, 5, 13, 6, 14, 7, 15));
    return centred_factors<16, zero>(scales, 128);
  }
  template <int Step>
  HEARTH_INLINE static Ints codes(Blocks<Block> b) {
    Ints bytes = load_each_twice(b[Step].nibbles, b[Step].nibbles + 16);
    for_constant<parts>([&]<int Part>() HEARTH_INLINE_LAMBDA {
      constexpr auto own_eight_twice = [](int lane) {
        return lane / 4 * 4 + (Part * register_lanes + lane) / 4 % 2 * 2 + lane % 2;
      };
      bytes.part[Part] = shuffle<own_eight_twice>(bytes.part[Part], bytes.part[Part]);
    });
    const Ints shifts = constant<int32_t, [](int lane) { return lane / 2 % 2 * 4; }>();
    return values_of<zero>(doubled_fp4_values, (bytes >> shifts) & splat_byte(15));
  }
};

struct Q20 : QuantizedType<BlockQ20, 32, 3, 1> {
  HEARTH_INLINE static Factors<32> factors(Blocks<Block> b) {
    const auto heads = Halves8(first_words(b));
    const Halves8 d = __builtin_shufflevector(heads, heads, 0, 0, 2, 2, 4, 4, 6, 6);
    return centred_factors<32, zero>(from_f16(d, d));
  }
  template <int Step>
  HEARTH_INLINE static Ints codes(Blocks<Block> b) {
    const Ints bytes = from_i8(read<Words4>(b[Step].pairs)) & splat(0xFF);
    const Ints nibbles = bytes | bytes << 12;
    return (nibbles | nibbles << 6) & splat_byte(3);
  }
  static constexpr int hand = 1;
  HEARTH_INLINE static CrossedCodes dealt_codes(Blocks<Block> b) {
    const auto runs = [&]<int Odd>(int i) HEARTH_INLINE_LAMBDA {
      return __builtin_shufflevector(read<Words4>(b[i].pairs), read<Words4>(b[i + 1].pairs), Odd,
                                     Odd + 2, Odd + 4, Odd + 6);
    };
    const Words4 quarters[] = {runs.operator()<0>(0), runs.operator()<0>(2), runs.operator()<1>(0),
                               runs.operator()<1>(2)};
    const Ints packed = concatenate(quarters);
    return {bit_field<3, 0>(packed), bit_field<3, 2>(packed), bit_field<3, 4>(packed),
            bit_field<3, 6>(packed)};
  }
};

}  // namespace hearth::cpu::HEARTH_ISA
