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

/// 64 bytes: 16 where a bit is set and 0 where it is not, for 32 bits from each place.
HEARTH_INLINE Ints load_fifth_bits(const void* low, const void* high) {
  using Bytes [[gnu::vector_size(16)]] = uint8_t;
  using Longs [[gnu::vector_size(16)]] = uint64_t;
  const auto expand = [](const void* from, int offset) {
    const uint8_t* bits = static_cast<const uint8_t*>(from) + offset;
    constexpr uint64_t each_byte = 0x0101010101010101;
    const Longs own_bit = Longs{bits[0] * each_byte, bits[1] * each_byte} & 0x8040201008040201;
    return IntRegister((Bytes(own_bit) != 0) & 16);
  };
  return {expand(low, 0), expand(low, 2), expand(high, 0), expand(high, 2)};
}

/// The scales of 64 codes in groups of Group, each repeated over its group's lanes. It may read
/// four.
template <int Group>
HEARTH_INLINE Floats spread(const float* scales) {
  Floats result;
  HEARTH_UNROLL for (int i = 0; i < parts; ++i) result.part[i] =
      scales[i * 16 / Group] - FloatRegister{};
  return result;
}

}  // namespace hearth::cpu::HEARTH_ISA
