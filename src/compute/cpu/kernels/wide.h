#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#include "compute/cpu/kernel_table.h"

// The vector types: 64 bytes on every instruction set, held in one, two or four registers.

#define HEARTH_INLINE [[gnu::always_inline]] inline
#define HEARTH_INLINE_LAMBDA __attribute__((always_inline))
#define HEARTH_UNROLL _Pragma("GCC unroll 16")

namespace hearth::cpu::HEARTH_ISA {

constexpr int register_bytes = HEARTH_REGISTER_BYTES;
constexpr int register_lanes = register_bytes / 4;
constexpr int parts = lanes / register_lanes;

using FloatRegister [[gnu::vector_size(register_bytes)]] = float;
using IntRegister [[gnu::vector_size(register_bytes)]] = int32_t;
using ShortRegister [[gnu::vector_size(register_bytes)]] = int16_t;
using UnsignedShortRegister [[gnu::vector_size(register_bytes)]] = uint16_t;
using ByteRegister [[gnu::vector_size(register_bytes)]] = uint8_t;

/// Sixteen bytes, for unpacking scales.
using Words4 [[gnu::vector_size(16)]] = uint32_t;
using Halves8 [[gnu::vector_size(16)]] = uint16_t;
using Bytes16 [[gnu::vector_size(16)]] = uint8_t;

template <class Register>
struct Wide {
  Register part[parts];
};

using Floats = Wide<FloatRegister>;
/// Sixteen integers, or 64 bytes.
using Ints = Wide<IntRegister>;

/// Applies a function of registers to each part.
template <class Function, class... Registers>
HEARTH_INLINE auto each(Function function, const Wide<Registers>&... arguments) {
  Wide<decltype(function(arguments.part[0]...))> result;
  HEARTH_UNROLL for (int i = 0; i < parts; ++i) result.part[i] = function(arguments.part[i]...);
  return result;
}

/// Reads a scalar or a register from memory that need not be aligned.
template <class T>
HEARTH_INLINE T read(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

/// Calls body.template operator()<i>() for each i below Count.
template <int Count, class Body>
HEARTH_INLINE void for_constant(Body body) {
  [&]<int... Index>(std::integer_sequence<int, Index...>) HEARTH_INLINE_LAMBDA {
    (body.template operator()<Index>(), ...);
  }(std::make_integer_sequence<int, Count>());
}

/// The `max_code` of weights whose codes are signed bytes.
constexpr int signed_codes = 128;

/// How many sums of two products, each a code times an 8-bit activation, fit in 16 bits.
constexpr int pairs_in_16_bits(int max_code) {
  return INT16_MAX / (2 * max_code * 127);
}

}  // namespace hearth::cpu::HEARTH_ISA
