#pragma once

#include <immintrin.h>

#include "compute/cpu/kernels/wide.h"

// AVX2 with FMA and F16C. isa_portable.h and quarters.h document each function.

namespace hearth::cpu::HEARTH_ISA {

constexpr int panel_vectors = 1;
constexpr int float_tile_rows = 6;
constexpr int attention_tile_rows = 6;
constexpr int attention_tile_vectors(int rows) {
  return rows <= 2 ? 2 : 1;
}

constexpr bool has_byte_products = true;
constexpr bool codes_must_be_unsigned = false;

HEARTH_INLINE FloatRegister multiply_add(FloatRegister a, FloatRegister b, FloatRegister c) {
  return _mm256_fmadd_ps(a, b, c);
}

template <int MaxCode>
HEARTH_INLINE IntRegister dot_add(IntRegister partial, IntRegister codes, IntRegister activations) {
  auto unsigned_side = __m256i(codes);
  auto signed_side = __m256i(activations);
  if constexpr (MaxCode == signed_codes) {
    // Moving the codes up by 128 would overflow 16 bits, so their signs move to the activations.
    signed_side = _mm256_sign_epi8(signed_side, unsigned_side);
    unsigned_side = _mm256_abs_epi8(unsigned_side);
  }
  return IntRegister(ShortRegister(partial) +
                     ShortRegister(_mm256_maddubs_epi16(unsigned_side, signed_side)));
}

constexpr int dot_run(int max_code) {
  return pairs_in_16_bits(max_code);
}

HEARTH_INLINE IntRegister add_partials(IntRegister a, IntRegister b) {
  return IntRegister(ShortRegister(a) + ShortRegister(b));
}

HEARTH_INLINE IntRegister widen(IntRegister partial) {
  return IntRegister(_mm256_madd_epi16(__m256i(partial), _mm256_set1_epi16(1)));
}

#define HEARTH_INT16_PRODUCT

/// Adds to each lane the dot product of its two pairs of 16-bit integers.
HEARTH_INLINE IntRegister int16_dot_add(IntRegister a, IntRegister b, IntRegister sum) {
  return sum + IntRegister(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}

/// The low 16 bits of each of 32 integers.
HEARTH_INLINE Ints low_halves(Ints first, Ints second) {
  const auto narrow = [](Ints x) {
    const __m256i shorts =
        _mm256_packus_epi32(__m256i(x.part[0] & 0xFFFF), __m256i(x.part[1] & 0xFFFF));
    return IntRegister(_mm256_permute4x64_epi64(shorts, _MM_SHUFFLE(3, 1, 2, 0)));
  };
  return {narrow(first), narrow(second)};
}

HEARTH_INLINE void store_i16(void* to, Ints x) {
  const __m256i shorts = _mm256_packs_epi32(__m256i(x.part[0]), __m256i(x.part[1]));
  _mm256_storeu_si256(static_cast<__m256i*>(to),
                      _mm256_permute4x64_epi64(shorts, _MM_SHUFFLE(3, 1, 2, 0)));
}

HEARTH_INLINE Ints from_i8(Words4 bytes) {
  const auto low = __m128i(bytes);
  return {IntRegister(_mm256_cvtepi8_epi32(low)),
          IntRegister(_mm256_cvtepi8_epi32(_mm_unpackhi_epi64(low, low)))};
}

HEARTH_INLINE void store_i8(void* to, Ints x) {
  const __m256i shorts = _mm256_packs_epi32(__m256i(x.part[0]), __m256i(x.part[1]));
  const __m128i bytes =
      _mm_packs_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256(shorts, 1));
  _mm_storeu_si128(static_cast<__m128i*>(to), _mm_shuffle_epi32(bytes, _MM_SHUFFLE(3, 1, 2, 0)));
}

HEARTH_INLINE Floats load_bf16(const void* from) {
  const auto eight = [&](int offset) {
    const auto halves = read<__m128i>(static_cast<const char*>(from) + offset);
    return FloatRegister(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
  };
  return {eight(0), eight(16)};
}

HEARTH_INLINE Floats from_f16(Halves8 low, Halves8 high) {
  return {_mm256_cvtph_ps(__m128i(low)), _mm256_cvtph_ps(__m128i(high))};
}

HEARTH_INLINE Floats load_f16(const void* from) {
  return from_f16(read<Halves8>(from), read<Halves8>(static_cast<const char*>(from) + 16));
}

HEARTH_INLINE void store_f16(void* to, Floats x) {
  _mm_storeu_si128(static_cast<__m128i*>(to),
                   _mm256_cvtps_ph(x.part[0], _MM_FROUND_TO_NEAREST_INT));
  _mm_storeu_si128(static_cast<__m128i*>(to) + 1,
                   _mm256_cvtps_ph(x.part[1], _MM_FROUND_TO_NEAREST_INT));
}

HEARTH_INLINE Floats spread_f16_pair(const void* from) {
  const __m256 alternating = _mm256_cvtph_ps(_mm_set1_epi32(read<int32_t>(from)));
  return {_mm256_moveldup_ps(alternating), _mm256_movehdup_ps(alternating)};
}

HEARTH_INLINE Ints load_halves(const void* low, const void* high) {
  return {read<IntRegister>(low), read<IntRegister>(high)};
}

HEARTH_INLINE Ints load_twice(const void* from) {
  return load_halves(from, from);
}

HEARTH_INLINE Ints load_each_twice(const void* low, const void* high) {
  return {IntRegister(_mm256_broadcastsi128_si256(read<__m128i>(low))),
          IntRegister(_mm256_broadcastsi128_si256(read<__m128i>(high)))};
}

/// Eight copies of each of four bytes.
HEARTH_INLINE __m256i repeat_bytes(const void* from) {
  constexpr int64_t each_byte = 0x0101010101010101;
  const __m256i own_byte = _mm256_set_epi64x(3 * each_byte, 2 * each_byte, each_byte, 0);
  return _mm256_shuffle_epi8(_mm256_set1_epi32(read<int32_t>(from)), own_byte);
}

HEARTH_INLINE Ints load_fifth_bits(const void* low, const void* high) {
  const auto expand = [](const void* from) {
    const __m256i own_bit = _mm256_set1_epi64x(static_cast<int64_t>(0x8040201008040201));
    // The last bit is negative, and so meets -16.
    const __m256i sixteens = _mm256_set1_epi64x(static_cast<int64_t>(0xF010101010101010));
    return IntRegister(_mm256_sign_epi8(sixteens, repeat_bytes(from) & own_bit));
  };
  return {expand(low), expand(high)};
}

HEARTH_INLINE Ints look_up(Words4 table, Ints indices) {
  const __m256i both = _mm256_broadcastsi128_si256(__m128i(table));
  return each([=](IntRegister i) { return IntRegister(_mm256_shuffle_epi8(both, __m256i(i))); },
              indices);
}

HEARTH_INLINE Ints load_as_u16(const uint8_t* from) {
  return {IntRegister(_mm256_cvtepu8_epi16(read<__m128i>(from))),
          IntRegister(_mm256_cvtepu8_epi16(read<__m128i>(from + 16)))};
}

HEARTH_INLINE Ints narrow_twice(Ints x) {
  const __m256i packed = _mm256_packus_epi16(__m256i(x.part[0]), __m256i(x.part[1]));
  const auto bytes = IntRegister(_mm256_permute4x64_epi64(packed, _MM_SHUFFLE(3, 1, 2, 0)));
  return {bytes, bytes};
}

// On Zen 3 these insertions beat broadcasts with blends.
template <int Width, class Address>
HEARTH_INLINE IntRegister join(Address address) {
  const auto half = [&](int first) HEARTH_INLINE_LAMBDA {
    if constexpr (Width == 8) {
      return _mm_set_epi64x(read<int64_t>(address(first + 1)), read<int64_t>(address(first)));
    } else {
      __m128i pieces = _mm_cvtsi32_si128(read<int32_t>(address(first)));
      pieces = _mm_insert_epi32(pieces, read<int32_t>(address(first + 1)), 1);
      pieces = _mm_insert_epi32(pieces, read<int32_t>(address(first + 2)), 2);
      return _mm_insert_epi32(pieces, read<int32_t>(address(first + 3)), 3);
    }
  };
  return IntRegister(_mm256_set_m128i(half(16 / Width), half(0)));
}

HEARTH_INLINE Ints add_or_subtract(uint8_t base, Ints bytes, const uint8_t* bits) {
  const auto apply = [=](IntRegister x, const uint8_t* four) {
    // With its other bits set, a byte is 0xFF if its own is. The sum is then negative, and
    // otherwise positive.
    const __m256i others = _mm256_set1_epi64x(0x7FBFDFEFF7FBFDFE);
    const __m256i signs =
        _mm256_add_epi8(repeat_bytes(four) | others, _mm256_set1_epi64x(0x0081818181818181));
    return IntRegister(ByteRegister(_mm256_sign_epi8(__m256i(x), signs)) + base);
  };
  return {apply(bytes.part[0], bits), apply(bytes.part[1], bits + 4)};
}

}  // namespace hearth::cpu::HEARTH_ISA
