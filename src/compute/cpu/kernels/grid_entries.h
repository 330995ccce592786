#pragma once

#include "compute/cpu/kernels/crossed_codes.h"
#include "formats/grids.h"
#include "formats/packed_grids.h"

// Looks up the entries of a grid that make one span.

namespace hearth::cpu::HEARTH_ISA {

/// The entries of weights 64 Step to 64 Step + 63, by two loads each.
template <int Step, int Entries, int Width, class Indices>
HEARTH_INLINE Ints grid_entries(const Grid<Entries, Width>& grid, const Indices& indices) {
  Ints result;
  HEARTH_UNROLL for (int part = 0; part < parts; ++part) {
    result.part[part] = join<Width>([&](int i) HEARTH_INLINE_LAMBDA {
      return grid.entries[indices[(Step * 64 + part * register_bytes) / Width + i]];
    });
  }
  return result;
}

/// For a grid of magnitudes, given in both its forms. Permutations look up 32 packed entries at
/// once where the instruction set has them, and loads take the plain ones elsewhere.
template <const auto& Plain, const auto& Packed>
class SignedEntries {
 public:
  /// Takes 32 indices, in the low bytes of 16-bit items if they fit. Entries of four weights need a
  /// second half.
  HEARTH_INLINE void choose(Ints indices, int half = 0) {
#ifdef HEARTH_WORD_LOOK_UP
    indices = look_up_words<sizeof Packed.entries / sizeof(uint16_t)>(Packed.entries, indices);
#else
    if (has_byte_indices) return;
#endif
    store(words_ + 32 * half, indices);
  }

  /// Zero less the magnitude where a weight's bit of `signs` is set, and otherwise plus it. Indices
  /// that are bytes are given again, since loads find them sooner in the block.
  template <int Step, uint8_t Zero, class Bytes>
  HEARTH_INLINE Ints codes(const uint8_t* signs, [[maybe_unused]] const Bytes& bytes) const {
#ifdef HEARTH_WORD_LOOK_UP
    constexpr int first = 64 * Step / width;
    constexpr int bits = 16 / width;
    constexpr auto entry = [](int pair) { return first % 32 + 2 * pair / width; };
    constexpr auto position = [](int pair) { return pair * bits % 8; };
    const Ints own = pick_words(load<Ints>(words_ + first / 32 * 32), constant<uint16_t, entry>());
    const Ints fields = shift_words(own, constant<uint16_t, position>());
    const auto levels = read<Bytes16>(Packed.levels);
    return look_up_either(Words4(Zero + levels), Words4(Zero - levels),
                          fields & splat_byte((1 << bits) - 1), signs + 8 * Step);
#else
    if constexpr (has_byte_indices) {
      return add_or_subtract(Zero, grid_entries<Step>(Plain, bytes), signs + 8 * Step);
    } else {
      return add_or_subtract(Zero, grid_entries<Step>(Plain, words_), signs + 8 * Step);
    }
#endif
  }

 private:
  static constexpr int width = sizeof Plain.entries[0];
  static constexpr bool has_byte_indices = sizeof Plain.entries / width == 256;

  alignas(64) uint16_t words_[span_size / width];  // packed entries, or else their indices
};

#ifdef HEARTH_WORD_LOOK_UP
/// For each seven sign bits, all eight, where dealt_entries() wants them.
struct SpreadSigns {
  constexpr SpreadSigns() {
    for (unsigned seven = 0; seven < 128; ++seven) {
      const unsigned eight = seven | (__builtin_popcount(seven) & 1U) << 7;
      for (int i = 0; i < 8; ++i)
        words[seven] |= (eight >> i & 1U) << (i % 2 * 8 + i / 4 * 4 + (i / 2 % 2 == 0 ? 2 : 0));
    }
  }
  alignas(64) uint16_t words[128] = {};
};

/// The codes of 32 entries of eight weights, dealt two at a time. Each index, and each seven signs,
/// are the low bits of a 16-bit item.
///
/// A level and its sign are brought together in three bits of a nibble. The fourth stays clear, so
/// a byte needs no mask to be looked up by its low nibble.
template <uint8_t Zero, int Entries>
HEARTH_INLINE CrossedCodes dealt_entries(const PackedGrid<Entries, 8>& grid, Ints indices,
                                         Ints sevens) {
  static constexpr SpreadSigns spread;
  const Ints levels = look_up_words<Entries>(grid.entries, indices);
  const Ints signs = look_up_words<128>(spread.words, sevens);
  const auto blend = [=](Ints x, Ints mask) { return ((x ^ signs) & mask) ^ signs; };
  const Ints sign_above = blend(levels, splat_byte(0x33));
  const Ints sign_below = blend(levels >> 1, splat_byte(0x66));

  const auto magnitudes = read<Bytes16>(grid.levels);
  const auto table = [=]<int... Index>() HEARTH_INLINE_LAMBDA {
    return Words4(
        __builtin_shufflevector(Zero + magnitudes, Zero - magnitudes, Index..., Index...));
  };
  const Words4 above = table.template operator()<0, 1, 2, 3, 16, 17, 18, 19>();
  const Words4 below = table.template operator()<0, 16, 1, 17, 2, 18, 3, 19>();
  const auto high = [](IntRegister x) { return IntRegister(UnsignedShortRegister(x) >> 4); };
  return {look_up(above, sign_above), look_up(below, sign_below),
          look_up(above, each(high, sign_above)), look_up(below, each(high, sign_below))};
}
#endif

}  // namespace hearth::cpu::HEARTH_ISA
