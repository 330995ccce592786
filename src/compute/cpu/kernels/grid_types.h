#pragma once

#include "compute/cpu/kernels/grid_entries.h"
#include "compute/cpu/kernels/quantized_type.h"

// The types whose weights are entries of a table, whose look-up bounds their speed. prepare() puts
// together all the indices and signs of a span in a few vector operations. Signs are folded into
// the codes, around a zero in the middle of their range.

namespace hearth::cpu::HEARTH_ISA {

/// In the high byte of 16-bit item i, the Width bits that start at bit Position(i) of `bytes`.
template <int Width, auto Position>
HEARTH_INLINE Ints high_bytes(Words4 bytes) {
  constexpr auto source = [](int byte) { return (Position(byte / 2) / 8 + byte % 2) % 16; };
  constexpr auto factor = [](int item) { return 256 >> Position(item) % 8; };
  const auto move = [](IntRegister x, IntRegister by) {
    return IntRegister((UnsignedShortRegister(x) * UnsignedShortRegister(by)) &
                       uint16_t{((1 << Width) - 1) << 8});
  };
  return each(move, look_up(bytes, constant<uint8_t, source>()), constant<uint16_t, factor>());
}

/// Sets the top bit of each byte, which must be clear, where that makes the count of set bits even.
HEARTH_INLINE Ints with_parity(Ints bytes) {
  constexpr Words4 odd = {0x00808000, 0x80000080, 0x80000080, 0x00808000};
  return bytes | look_up(odd, (bytes ^ bytes >> 4) & splat_byte(15));
}

/// Turns the four times seven sign bits of each word into four bytes.
HEARTH_INLINE Ints sign_bytes(Ints words) {
  // Adding the upper fields to themselves moves them up a bit.
  words = words & splat(0x0FFFFFFF);
  HEARTH_UNROLL for (const int done : {0x7F, 0x7FFF, 0x7FFFFF}) {
    words = words + (words & splat(~done));
  }
  return with_parity(words);
}

/// d * (2 scale + 1)
HEARTH_INLINE Floats odd_multiples(uint16_t d, Ints scales) {
  return to_floats(scales << 1 | splat(1)) * splat_f16(d);
}

HEARTH_INLINE Ints top_nibbles(Ints words) {
  return words >> 28 & splat(15);
}

/// Sixteen fields, one to a lane: eight from each word, at bits Position(0) to Position(7).
template <int Width, auto Position>
HEARTH_INLINE Ints sixteen_fields(const void* words) {
  const Ints positions = constant<int32_t, [](int lane) { return Position(lane % 8); }>();
  const Ints first = splat(read<int32_t>(words));
  const Ints second = splat(read<int32_t>(static_cast<const char*>(words) + 4));
  const auto choose = [](IntRegister low, IntRegister a, IntRegister b) { return low ? a : b; };
  const Ints both =
      each(choose, constant<int32_t, [](int lane) { return lane < 8; }>(), first, second);
  return (both >> positions) & splat((1 << Width) - 1);
}

HEARTH_INLINE Ints sixteen_nibbles(const void* from) {
  return sixteen_fields<4, [](int i) { return 4 * i; }>(from);
}

/// IQ1 packs four fields of 3 bits in each word of 16.
constexpr int iq1_position(int field) {
  return field / 4 * 16 + field % 4 * 3;
}

/// The shift of 1/8 belongs to a whole group, so it is a part of the offset.
struct Iq1S : QuantizedType<BlockIq1S, 32, 16> {
  alignas(64) uint16_t indices[32];

  HEARTH_INLINE static Factors<32> factors(Blocks<Block> b) {
    const Ints high = bits_of(from_bf16_twice(read<Halves8>(b[0].high)));  // at the top of a lane
    const auto offset = [](IntRegister word) {
      return word < 0 ? -1.125F : -0.875F - FloatRegister{};
    };
    const Floats offsets = each(offset, high);
    const Floats scales = odd_multiples(b[0].d, high >> 28 & splat(7));
    return {scales * keep_lanes(offsets, lanes / 2, lanes, 0.125F)};
  }
  HEARTH_INLINE void prepare(Blocks<Block> b) {
    store(indices,
          load_as_u16(b[0].indices) | high_bytes<3, iq1_position>(read<Words4>(b[0].high)));
  }
  template <int Step>
  HEARTH_INLINE Ints codes(Blocks<Block> /*b*/) const {
    return grid_entries<Step>(iq1_grid, indices);
  }
};

/// Each entry has a shift of its own, so it is a part of the code: 0 for -1/8 and 2 for 1/8.
struct Iq1M : QuantizedType<BlockIq1M, 16, 18, 9> {
  alignas(64) uint16_t indices[32];
  alignas(64) uint16_t shifts[32];

  HEARTH_INLINE static Factors<16> factors(Blocks<Block> b) {
    // The product gathers the top nibbles of the four words in the top word.
    const uint64_t nibbles = read<uint64_t>(b[0].scales) >> 12 & 0x000F000F000F000F;
    const auto d = static_cast<uint16_t>(nibbles * 0x0001001001001000 >> 48);
    return centred_factors<16, zero>(odd_multiples(d, sixteen_fields<3, iq1_position>(b[0].scales)),
                                     0.125F);
  }
  HEARTH_INLINE void prepare(Blocks<Block> b) {
    const Ints high = high_bytes<4, [](int i) { return 4 * i; }>(read<Words4>(b[0].high));
    store(indices, load_as_u16(b[0].indices) | (high & splat_byte(7)));
    store(shifts, (high >> 10 & splat_byte(2)) ^ splat_byte(2));
  }
  template <int Step>
  HEARTH_INLINE Ints codes(Blocks<Block> /*b*/) const {
    const Ints own_entry = constant<uint8_t, [](int byte) { return byte / 8 * 2; }>();
    return grid_entries<Step>(iq1_grid, indices) |
           look_up(read<Words4>(shifts + 8 * Step), own_entry);
  }
};

/// A type whose grid holds magnitudes of at most Zero.
template <class Block, int Group, int Zero, const auto& Plain, const auto& Packed>
struct SignedGridType : QuantizedType<Block, Group, 2 * Zero, Zero> {
  SignedEntries<Plain, Packed> entries;

  HEARTH_INLINE static Factors<Group> factors_from(uint16_t d, Ints scales, float unit) {
    return centred_factors<Group, Zero>(odd_multiples(d, scales), unit);
  }
  template <int Step, class Bytes = std::nullptr_t>
  HEARTH_INLINE Ints codes_from(const uint8_t* signs, const Bytes& indices = {}) const {
    return entries.template codes<Step, Zero>(signs, indices);
  }
};

struct Iq2Xxs : SignedGridType<BlockIq2Xxs, 32, 43, iq2_xxs_grid, iq2_xxs_packed_grid> {
  alignas(64) uint8_t signs[64];  // twice

  struct Indices {
    const Block& block;
    HEARTH_INLINE uint8_t operator[](int i) const { return block.groups[i / 4].indices[i % 4]; }
  };

  /// Each group's indices, or else its signs and scale, and the same again.
  template <int Which = 1>
  HEARTH_INLINE static Ints words(Blocks<Block> b) {
    const Ints groups = load<Ints>(b[0].groups);
    Ints own;
    HEARTH_UNROLL for (int i = 0; i < parts; ++i) {
      own.part[i] = shuffle<[](int lane) { return 2 * lane + Which; }>(
          groups.part[2 * i % parts], groups.part[(2 * i + 1) % parts]);
    }
    return own;
  }
  HEARTH_INLINE static Factors<32> factors(Blocks<Block> b) {
    return factors_from(b[0].d, top_nibbles(words(b)), 0.125F);
  }
  HEARTH_INLINE void prepare(Blocks<Block> b) {
    constexpr auto own_index = [](int byte) { return byte / 8 * 8 + byte % 8 / 2; };
    entries.choose(shuffle_bytes<own_index>(load<Ints>(b[0].groups)));
    store(signs, sign_bytes(words(b)));
  }
  template <int Step>
  HEARTH_INLINE Ints codes(Blocks<Block> b) const {
    return codes_from<Step>(signs, Indices{b[0]});
  }
#ifdef HEARTH_WORD_LOOK_UP
  static constexpr int entry_in_group(int item) { return item / 16 * 2 + item % 2; }
  static constexpr int hand = 2;
  HEARTH_INLINE static CrossedCodes dealt_codes(Blocks<Block> b) {
    // Each item starts as the two bytes that hold its field.
    constexpr auto index_byte = [](int i) { return i % 16 / 4 * 4 + entry_in_group(i / 2); };
    constexpr auto sign_byte = [](int i) {
      return i % 16 / 4 * 4 + entry_in_group(i / 2) * 7 / 8 + i % 2;
    };
    constexpr auto sign_bit = [](int item) { return entry_in_group(item) * 7 % 8; };
    const Ints indices = pick_bytes(words<0>(b), constant<uint8_t, index_byte>());
    const Ints sevens = shift_words(pick_bytes(words(b), constant<uint8_t, sign_byte>()),
                                    constant<uint16_t, sign_bit>());
    return dealt_entries<zero>(iq2_xxs_packed_grid, indices, sevens);
  }
#endif
};

struct Iq2Xs : SignedGridType<BlockIq2Xs, 16, 43, iq2_xs_grid, iq2_xs_packed_grid> {
  alignas(64) uint8_t signs[64];  // twice

  HEARTH_INLINE static Factors<16> factors(Blocks<Block> b) {
    return factors_from(b[0].d, sixteen_nibbles(b[0].scales), 0.125F);
  }
  HEARTH_INLINE void prepare(Blocks<Block> b) {
    const Ints words = load<Ints>(b[0].entries);
    entries.choose(words & splat(0x01FF01FF));
    store(signs, with_parity(narrow_twice(words >> 9 & splat(0x007F007F))));
  }
  template <int Step>
  HEARTH_INLINE Ints codes(Blocks<Block> /*b*/) const {
    return codes_from<Step>(signs);
  }
#ifdef HEARTH_WORD_LOOK_UP
  static constexpr int hand = 2;
  HEARTH_INLINE static CrossedCodes dealt_codes(Blocks<Block> b) {
    const Ints words = load<Ints>(b[0].entries);
    return dealt_entries<zero>(iq2_xs_packed_grid, words, words >> 9);
  }
#endif
};

struct Iq2S : SignedGridType<BlockIq2S, 16, 43, iq2_s_grid, iq2_s_packed_grid> {
  HEARTH_INLINE static Factors<16> factors(Blocks<Block> b) {
    return factors_from(b[0].d, sixteen_nibbles(b[0].scales), 0.125F);
  }
  HEARTH_INLINE void prepare(Blocks<Block> b) {
    const auto high = read<Words4>(b[0].high);  // and the scales
    entries.choose(load_as_u16(b[0].indices) | high_bytes<2, [](int i) { return 2 * i; }>(high));
  }
  template <int Step>
  HEARTH_INLINE Ints codes(Blocks<Block> b) const {
    return codes_from<Step>(b[0].signs);
  }
};

struct Iq3Xxs : SignedGridType<BlockIq3Xxs, 32, 62, iq3_xxs_grid, iq3_xxs_packed_grid> {
  alignas(64) uint8_t signs[64];  // twice

  HEARTH_INLINE static Factors<32> factors(Blocks<Block> b) {
    return factors_from(b[0].d, top_nibbles(load_twice(b[0].signs_and_scales)), 0.25F);
  }
  HEARTH_INLINE void prepare(Blocks<Block> b) {
    entries.choose(load_as_u16(b[0].indices), 0);
    entries.choose(load_as_u16(b[0].indices + 32), 1);
    store(signs, sign_bytes(load_twice(b[0].signs_and_scales)));
  }
  template <int Step>
  HEARTH_INLINE Ints codes(Blocks<Block> b) const {
    return codes_from<Step>(signs, b[0].indices);
  }
};

struct Iq3S : SignedGridType<BlockIq3S, 32, 15, iq3_s_grid, iq3_s_packed_grid> {
  HEARTH_INLINE static Factors<32> factors(Blocks<Block> b) {
    return factors_from(b[0].d, eight_fields<4>(read<int32_t>(b[0].scales)), 1);
  }
  HEARTH_INLINE void prepare(Blocks<Block> b) {
    HEARTH_UNROLL for (int half = 0; half < 2; ++half) {
      const auto high = read<Words4>(b[0].high + 4 * half);  // and some signs
      entries.choose(
          load_as_u16(b[0].indices + 32 * half) | high_bytes<1, [](int i) { return i; }>(high),
          half);
    }
  }
  template <int Step>
  HEARTH_INLINE Ints codes(Blocks<Block> b) const {
    return codes_from<Step>(b[0].signs);
  }
};

}  // namespace hearth::cpu::HEARTH_ISA
