#pragma once

#include "compute/cpu/kernels/quarters.h"
#include "formats/half.h"

// What an instruction set supplies, documented here and written in the compiler's own vector
// arithmetic, which becomes SSE2, plain NEON or scalar code.

namespace hearth::cpu::HEARTH_ISA {

/// Tile sizes, chosen to fill the registers.
constexpr int panel_vectors = 1;
constexpr int float_tile_rows = 3;
constexpr int attention_tile_rows = 3;
constexpr int attention_tile_vectors(int /*rows*/) {
  return 1;
}

/// Whether dot_add is an instruction or two.
constexpr bool has_byte_products = false;
/// Whether dot_add needs signed codes moved up by 128.
constexpr bool codes_must_be_unsigned = false;

HEARTH_INLINE FloatRegister multiply_add(FloatRegister a, FloatRegister b, FloatRegister c) {
  return a * b + c;
}

/// Adds to each lane the dot product of its four codes and four activations. `partial` may be in a
/// narrower form, which holds dot_run(MaxCode) steps; widen() turns it into integers.
template <int MaxCode>
HEARTH_INLINE IntRegister dot_add(IntRegister partial, IntRegister codes, IntRegister activations) {
  const auto even = [](IntRegister x) { return (ShortRegister(x) << 8) >> 8; };
  const auto odd = [](IntRegister x) { return ShortRegister(x) >> 8; };
  return IntRegister(ShortRegister(partial) + even(codes) * even(activations) +
                     odd(codes) * odd(activations));
}

constexpr int dot_run(int max_code) {
  return pairs_in_16_bits(max_code);
}

/// For two in that form, which together hold no more steps than one may.
HEARTH_INLINE IntRegister add_partials(IntRegister a, IntRegister b) {
  return IntRegister(ShortRegister(a) + ShortRegister(b));
}

HEARTH_INLINE IntRegister widen(IntRegister partial) {
  return ((partial << 16) >> 16) + (partial >> 16);
}

template <class Source>
HEARTH_INLINE Ints extend(const void* from) {
  using Narrow [[gnu::vector_size(4 * sizeof(Source))]] = Source;
  Ints result;
  HEARTH_UNROLL for (int i = 0; i < parts; ++i) {
    result.part[i] = __builtin_convertvector(
        read<Narrow>(static_cast<const char*>(from) + i * sizeof(Narrow)), IntRegister);
  }
  return result;
}

/// Sixteen signed bytes.
HEARTH_INLINE Ints from_i8(Words4 bytes) {
  return extend<int8_t>(&bytes);
}

/// The integers must fit in a signed byte.
HEARTH_INLINE void store_i8(void* to, Ints x) {
  for (int i = 0; i < lanes; ++i)
    static_cast<int8_t*>(to)[i] = static_cast<int8_t>(x.part[i / 4][i % 4]);
}

HEARTH_INLINE Floats load_bf16(const void* from) {
  return each([](IntRegister x) { return FloatRegister(x << 16); }, extend<uint16_t>(from));
}

HEARTH_INLINE Floats load_f16(const void* from) {
  const auto convert = [](IntRegister half) {
    const IntRegister magnitude = half & 0x7FFF;
    const IntRegister normal = (magnitude << 13) + ((127 - 15) << 23);
    const auto subnormal =
        IntRegister(__builtin_convertvector(magnitude, FloatRegister) * 0x1p-24F);
    const IntRegister finite = magnitude < 0x400 ? subnormal : normal;
    return FloatRegister(finite | ((magnitude >= 0x7C00) & 0x7F800000) | ((half >> 15) << 31));
  };
  return each(convert, extend<uint16_t>(from));
}

HEARTH_INLINE Floats from_f16(Halves8 low, Halves8 high) {
  const Halves8 both[2] = {low, high};
  return load_f16(both);
}

HEARTH_INLINE void store_f16(void* to, Floats x) {
  for (int i = 0; i < lanes; ++i)
    static_cast<uint16_t*>(to)[i] = float_to_f16(x.part[i / 4][i % 4]);
}

/// Eight copies of the first float16 at `from`, then eight of the second.
HEARTH_INLINE Floats spread_f16_pair(const void* from) {
  const auto pair = read<uint32_t>(from);
  return from_f16(Halves8{} + static_cast<uint16_t>(pair),
                  Halves8{} + static_cast<uint16_t>(pair >> 16));
}

/// Replaces each of 64 bytes, which must be below 16, by that byte of the table. It is a loop over
/// bytes, which would be slow to compile at each use.
[[gnu::noinline]] inline Ints look_up(Words4 table, Ints indices) {
  const auto* values = reinterpret_cast<const uint8_t*>(&table);
  auto* bytes = reinterpret_cast<uint8_t*>(&indices);
  for (size_t i = 0; i < sizeof indices; ++i) bytes[i] = values[bytes[i]];
  return indices;
}

}  // namespace hearth::cpu::HEARTH_ISA
