#pragma once

#include "compute/cpu/kernels/quantized_type.h"

// The types with blocks of 256 weights, whose groups have small integer scales.

namespace hearth::cpu::HEARTH_ISA {

/// The low two bits of the codes of Q2_K and Q3_K.
template <int Step>
HEARTH_INLINE Ints bit_pairs(const uint8_t* pairs) {
  constexpr int shift = 4 * (Step % 2);
  return bit_field<3, shift, shift + 2>(load_twice(pairs + 32 * (Step / 2)));
}

struct Q2K : QuantizedType<BlockQ2K, 16, 3> {
  HEARTH_INLINE static Factors<16> factors(Blocks<Block> b) {
    const Ints both = from_i8(read<Words4>(b[0].scales));
    return {to_floats(both & splat(0x0F)) * splat_f16(b[0].d),
            to_floats(both & splat(0xF0)) * (splat_f16(b[0].dmin) * splat(-1.0F / 16))};
  }
  template <int Step>
  HEARTH_INLINE static Ints codes(Blocks<Block> b) {
    return bit_pairs<Step>(b[0].pairs);
  }
};

struct Q3K : QuantizedType<BlockQ3K, 16, 7, 4> {
  HEARTH_INLINE static Factors<16> factors(Blocks<Block> b) {
    const auto words = read<Words4>(b[0].pairs + 60);  // words 1 to 3 are the scales
    const Words4 low = __builtin_shufflevector(words, words, 1, 2, 1, 2) >> Words4{0, 0, 4, 4};
    const Words4 high = __builtin_shufflevector(words, words, 3, 3, 3, 3) >> Words4{0, 2, 4, 6};
    const auto scales = Bytes16((low & 0x0F0F0F0F) | (high & 0x03030303) << 4) - 32;
    return centred_factors<16, zero>(to_floats(from_i8(Words4(scales))) * splat_f16(b[0].d));
  }
  template <int Step>
  HEARTH_INLINE static Ints codes(Blocks<Block> b) {
    return bit_pairs<Step>(b[0].pairs) |
           bit_field<4, 2 * Step - 2, 2 * Step - 1>(load_twice(b[0].high));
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

struct Q4K : QuantizedType<BlockQ4K, 32, 15> {
  HEARTH_INLINE static Factors<32> factors(Blocks<Block> b) { return six_bit_factors(b[0]); }
  template <int Step>
  HEARTH_INLINE static Ints codes(Blocks<Block> b) {
    return bit_field<15, 0, 4>(load_twice(b[0].nibbles + 32 * Step));
  }
};

struct Q5K : QuantizedType<BlockQ5K, 32, 31> {
  HEARTH_INLINE static Factors<32> factors(Blocks<Block> b) { return six_bit_factors(b[0]); }
  template <int Step>
  HEARTH_INLINE static Ints codes(Blocks<Block> b) {
    return bit_field<15, 0, 4>(load_twice(b[0].nibbles + 32 * Step)) |
           bit_field<16, 2 * Step - 4, 2 * Step - 3>(load_twice(b[0].high));
  }
};

struct Q6K : QuantizedType<BlockQ6K, 16, 63, 32> {
  HEARTH_INLINE static Factors<16> factors(Blocks<Block> b) {
    const Floats scales = to_floats(from_i8(read<Words4>(b[0].scales)));
    return centred_factors<16, zero>(scales * splat_f16(b[0].d));
  }
  template <int Step>
  HEARTH_INLINE static Ints codes(Blocks<Block> b) {
    constexpr int half = Step / 2;
    constexpr int shift = 4 * (Step % 2);
    return bit_field<15, shift>(load<Ints>(b[0].nibbles + 64 * half)) |
           bit_field<48, shift - 4, shift - 2>(load_twice(b[0].high + 32 * half));
  }
};

struct Iq4Xs : QuantizedType<BlockIq4Xs, 32, byte_max_code, byte_zero> {
  HEARTH_INLINE static Factors<32> factors(Blocks<Block> b) {
    const Ints low = eight_fields<4>(read<int32_t>(b[0].scale_nibbles));
    const Ints high = eight_fields<2>(read<uint16_t>(b[0].scale_pairs));
    const Floats scales = to_floats((low | high << 4) - splat(32));
    return centred_factors<32, zero>(scales * splat_f16(b[0].d));
  }
  template <int Step>
  HEARTH_INLINE static Ints codes(Blocks<Block> b) {
    const uint8_t* nibbles = b[0].nibbles + 32 * Step;
    return values_of<zero>(iq4_values, alternate_nibbles(load_each_twice(nibbles, nibbles + 16)));
  }
};

}  // namespace hearth::cpu::HEARTH_ISA
