#pragma once

#include "compute/cpu/kernels/quantized_type.h"
#include "formats/grids.h"

// The types whose weights are entries of a table, so that loads bound their speed. prepare() puts
// together all the indices and signs of a span in a few vector operations, which leaves two loads
// for each entry. Signs are folded into the codes, around a zero in the middle of their range.

namespace hearth::cpu::HEARTH_ISA {

/// The entries that make 64 weights. index(i) gives the number of each.
template <int Entries, int Width, class Index>
HEARTH_INLINE Ints grid_entries(const Grid<Entries, Width>& grid, Index index) {
  Ints result;
  HEARTH_UNROLL for (int part = 0; part < parts; ++part) {
    result.part[part] = join<Width>([&](int i) HEARTH_INLINE_LAMBDA {
      return grid.entries[index(part * register_bytes / Width + i)];
    });
  }
  return result;
}

/// For step Step of a span whose indices lie in one array.
template <int Step, int Entries, int Width, class Index>
HEARTH_INLINE Ints grid_entries(const Grid<Entries, Width>& grid, const Index* indices) {
  return grid_entries(grid,
                      [=](int i) HEARTH_INLINE_LAMBDA { return indices[Step * 64 / Width + i]; });
}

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
  return to_floats(scales + scales + splat(1)) * splat_f16(d);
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
    const auto words = read<Halves8>(b[0].high);
    const Halves8 twice[2] = {words, words};
    const Ints high = bits_of(load_bf16(twice));  // each word at the top of a lane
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
struct Iq1M : QuantizedType<BlockIq1M, 16, 18> {
  alignas(64) uint16_t indices[32];
  alignas(64) uint16_t shifts[32];

  HEARTH_INLINE static Factors<16> factors(Blocks<Block> b) {
    // The product gathers the top nibbles of the four words in the top word.
    const uint64_t nibbles = read<uint64_t>(b[0].scales) >> 12 & 0x000F000F000F000F;
    const auto d = static_cast<uint16_t>(nibbles * 0x0001001001001000 >> 48);
    return centred_factors<16, 9>(odd_multiples(d, sixteen_fields<3, iq1_position>(b[0].scales)),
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
template <class Block, int Group, int Zero>
struct SignedGridType : QuantizedType<Block, Group, 2 * Zero> {
  HEARTH_INLINE static Factors<Group> factors_from(uint16_t d, Ints scales, float unit) {
    return centred_factors<Group, Zero>(odd_multiples(d, scales), unit);
  }
  template <int Step>
  HEARTH_INLINE static Ints codes_from(Ints magnitudes, const uint8_t* signs) {
    return add_or_subtract(Zero, magnitudes, signs + 8 * Step);
  }
};

struct Iq2Xxs : SignedGridType<BlockIq2Xxs, 32, 43> {
  alignas(64) uint8_t signs[64];  // twice

  /// Each group's signs and scale, and the same again.
  HEARTH_INLINE static Ints words(Blocks<Block> b) {
    const Ints groups = load<Ints>(b[0].groups);
    Ints odd;
    HEARTH_UNROLL for (int i = 0; i < parts; ++i) {
      odd.part[i] = shuffle<[](int lane) { return 2 * lane + 1; }>(
          groups.part[2 * i % parts], groups.part[(2 * i + 1) % parts]);
    }
    return odd;
  }
  HEARTH_INLINE static Factors<32> factors(Blocks<Block> b) {
    return factors_from(b[0].d, top_nibbles(words(b)), 0.125F);
  }
  HEARTH_INLINE void prepare(Blocks<Block> b) { store(signs, sign_bytes(words(b))); }
  template <int Step>
  HEARTH_INLINE Ints codes(Blocks<Block> b) const {
    const auto index = [&](int i) HEARTH_INLINE_LAMBDA {
      return b[0].groups[2 * Step + i / 4].indices[i % 4];
    };
    return codes_from<Step>(grid_entries(iq2_xxs_grid, index), signs);
  }
};

struct Iq2Xs : SignedGridType<BlockIq2Xs, 16, 43> {
  alignas(64) uint16_t indices[32];
  alignas(64) uint8_t signs[64];  // twice

  HEARTH_INLINE static Factors<16> factors(Blocks<Block> b) {
    return factors_from(b[0].d, sixteen_nibbles(b[0].scales), 0.125F);
  }
  HEARTH_INLINE void prepare(Blocks<Block> b) {
    const Ints entries = load<Ints>(b[0].entries);
    store(indices, entries & splat(0x01FF01FF));
    store(signs, with_parity(narrow_twice(entries >> 9 & splat(0x007F007F))));
  }
  template <int Step>
  HEARTH_INLINE Ints codes(Blocks<Block> /*b*/) const {
    return codes_from<Step>(grid_entries<Step>(iq2_xs_grid, indices), signs);
  }
};

struct Iq2S : SignedGridType<BlockIq2S, 16, 43> {
  alignas(64) uint16_t indices[32];

  HEARTH_INLINE static Factors<16> factors(Blocks<Block> b) {
    return factors_from(b[0].d, sixteen_nibbles(b[0].scales), 0.125F);
  }
  HEARTH_INLINE void prepare(Blocks<Block> b) {
    const auto high = read<Words4>(b[0].high);  // and the scales
    store(indices, load_as_u16(b[0].indices) | high_bytes<2, [](int i) { return 2 * i; }>(high));
  }
  template <int Step>
  HEARTH_INLINE Ints codes(Blocks<Block> b) const {
    return codes_from<Step>(grid_entries<Step>(iq2_s_grid, indices), b[0].signs);
  }
};

struct Iq3Xxs : SignedGridType<BlockIq3Xxs, 32, 62> {
  alignas(64) uint8_t signs[64];  // twice

  HEARTH_INLINE static Factors<32> factors(Blocks<Block> b) {
    return factors_from(b[0].d, top_nibbles(load_twice(b[0].signs_and_scales)), 0.25F);
  }
  HEARTH_INLINE void prepare(Blocks<Block> b) {
    store(signs, sign_bytes(load_twice(b[0].signs_and_scales)));
  }
  template <int Step>
  HEARTH_INLINE Ints codes(Blocks<Block> b) const {
    return codes_from<Step>(grid_entries<Step>(iq3_xxs_grid, b[0].indices), signs);
  }
};

struct Iq3S : SignedGridType<BlockIq3S, 32, 15> {
  alignas(64) uint16_t indices[64];

  HEARTH_INLINE static Factors<32> factors(Blocks<Block> b) {
    return factors_from(b[0].d, eight_fields<4>(read<int32_t>(b[0].scales)), 1);
  }
  HEARTH_INLINE void prepare(Blocks<Block> b) {
    HEARTH_UNROLL for (int half = 0; half < 2; ++half) {
      const auto high = read<Words4>(b[0].high + 4 * half);  // and some signs
      store(indices + 32 * half,
            load_as_u16(b[0].indices + 32 * half) | high_bytes<1, [](int i) { return i; }>(high));
    }
  }
  template <int Step>
  HEARTH_INLINE Ints codes(Blocks<Block> b) const {
    return codes_from<Step>(grid_entries<Step>(iq3_s_grid, indices), b[0].signs);
  }
};

}  // namespace hearth::cpu::HEARTH_ISA
