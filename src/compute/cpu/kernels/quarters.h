#pragma once

#include "compute/cpu/kernels/wide.h"

// The data movement that an instruction set supplies, for those with 16-byte registers.

namespace hearth::cpu::HEARTH_ISA {

/// 32 bytes from each place.
HEARTH_INLINE Ints load_halves(const void* low, const void* high) {
  const auto at = [](const void* from, int offset) {
    return read<IntRegister>(static_cast<const char*>(from) + offset);
  };
  return {at(low, 0), at(low, 16), at(high, 0), at(high, 16)};
}

/// 32 bytes, twice.
HEARTH_INLINE Ints load_twice(const void* from) {
  return load_halves(from, from);
}

/// 16 bytes twice, then another 16 twice.
HEARTH_INLINE Ints load_each_twice(const void* low, const void* high) {
  const auto first = read<IntRegister>(low);
  const auto second = read<IntRegister>(high);
  return {first, first, second, second};
}

using Longs2 [[gnu::vector_size(16)]] = uint64_t;

/// A byte for each of sixteen bits: all ones where the bit is set.
HEARTH_INLINE Bytes16 load_bit_masks(const void* from, int offset) {
  const uint8_t* bits = static_cast<const uint8_t*>(from) + offset;
  constexpr uint64_t each_byte = 0x0101010101010101;
  const Longs2 own_bit = Longs2{bits[0] * each_byte, bits[1] * each_byte} & 0x8040201008040201;
  return Bytes16(Bytes16(own_bit) != 0);
}

/// 64 bytes: 16 where a bit is set and 0 where it is not, for 32 bits from each place.
HEARTH_INLINE Ints load_fifth_bits(const void* low, const void* high) {
  const auto expand = [](const void* from, int offset) {
    return IntRegister(load_bit_masks(from, offset) & 16);
  };
  return {expand(low, 0), expand(low, 2), expand(high, 0), expand(high, 2)};
}

/// For each of 64 bytes, base - byte where its bit is set and base + byte where it is not.
HEARTH_INLINE Ints add_or_subtract(uint8_t base, Ints bytes, const uint8_t* bits) {
  HEARTH_UNROLL for (int i = 0; i < parts; ++i) {
    const Bytes16 negative = load_bit_masks(bits, 2 * i);
    bytes.part[i] = IntRegister((Bytes16(bytes.part[i]) ^ negative) - negative + base);
  }
  return bytes;
}

/// 32 bytes, each widened to 16 bits.
HEARTH_INLINE Ints load_as_u16(const uint8_t* from) {
  using Bytes8 [[gnu::vector_size(8)]] = uint8_t;
  Ints result;
  HEARTH_UNROLL for (int i = 0; i < parts; ++i) {
    result.part[i] = IntRegister(__builtin_convertvector(read<Bytes8>(from + 8 * i), Halves8));
  }
  return result;
}

/// 32 items of 16 bits, which must be below 256, as bytes, and the same again.
HEARTH_INLINE Ints narrow_twice(Ints x) {
  const auto even_bytes = [](IntRegister a, IntRegister b) {
    return IntRegister(__builtin_shufflevector(Bytes16(a), Bytes16(b), 0, 2, 4, 6, 8, 10, 12, 14,
                                               16, 18, 20, 22, 24, 26, 28, 30));
  };
  const IntRegister low = even_bytes(x.part[0], x.part[1]);
  const IntRegister high = even_bytes(x.part[2], x.part[3]);
  return {low, high, low, high};
}

/// A register of pieces of 4 or 8 bytes. Piece i is read from address(i).
template <int Width, class Address>
HEARTH_INLINE IntRegister join(Address address) {
  if constexpr (Width == 8) {
    return IntRegister(Longs2{read<uint64_t>(address(0)), read<uint64_t>(address(1))});
  } else {
    return IntRegister{read<int32_t>(address(0)), read<int32_t>(address(1)),
                       read<int32_t>(address(2)), read<int32_t>(address(3))};
  }
}

}  // namespace hearth::cpu::HEARTH_ISA
