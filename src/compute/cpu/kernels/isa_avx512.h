#pragma once

#include <immintrin.h>

#include "compute/cpu/kernels/wide.h"

// AVX-512 with VNNI. isa_portable.h and quarters.h document each
// function.

namespace hearth::cpu::HEARTH_ISA {

constexpr int panel_vectors = 2;
constexpr int float_tile_rows = 8;
constexpr int attention_tile_rows = 6;
constexpr int attention_tile_vectors(int /*rows*/) {
  return 4;
}

constexpr bool has_byte_products = true;
constexpr bool codes_must_be_unsigned = true;

HEARTH_INLINE FloatRegister multiply_add(FloatRegister a, FloatRegister b, FloatRegister c) {
  return _mm512_fmadd_ps(a, b, c);
}

template <int MaxCode>
HEARTH_INLINE IntRegister dot_add(IntRegister partial, IntRegister codes, IntRegister activations) {
  return IntRegister(_mm512_dpbusd_epi32(__m512i(partial), __m512i(codes), __m512i(activations)));
}

constexpr int dot_run(int /*max_code*/) {
  return span_size;
}

HEARTH_INLINE IntRegister add_partials(IntRegister a, IntRegister b) {
  return a + b;
}

HEARTH_INLINE IntRegister widen(IntRegister partial) {
  return partial;
}

#define HEARTH_INT16_PRODUCT

HEARTH_INLINE IntRegister int16_dot_add(IntRegister a, IntRegister b, IntRegister sum) {
  return IntRegister(_mm512_dpwssd_epi32(__m512i(sum), __m512i(a), __m512i(b)));
}

HEARTH_INLINE Ints low_halves(Ints first, Ints second) {
  static constexpr uint16_t even[] = {0,  2,  4,  6,  8,  10, 12, 14, 16, 18, 20,
                                      22, 24, 26, 28, 30, 32, 34, 36, 38, 40, 42,
                                      44, 46, 48, 50, 52, 54, 56, 58, 60, 62};
  return {IntRegister(_mm512_permutex2var_epi16(__m512i(first.part[0]), read<__m512i>(even),
                                                __m512i(second.part[0])))};
}

HEARTH_INLINE void store_i16(void* to, Ints x) {
  _mm256_storeu_si256(static_cast<__m256i*>(to), _mm512_cvtepi32_epi16(__m512i(x.part[0])));
}

#define HEARTH_BF16_PRODUCT

/// Adds to each lane the dot product of its two bfloat16 pairs. Only on processors with BF16.
[[gnu::target("avx512bf16")]] inline Floats bf16_dot_add(Floats a, Floats b, Floats sum) {
  return {_mm512_dpbf16_ps(sum.part[0], __m512bh(a.part[0]), __m512bh(b.part[0]))};
}

[[gnu::target("avx512bf16")]] inline void store_bf16(void* to, Floats x) {
  _mm256_storeu_si256(static_cast<__m256i*>(to), __m256i(_mm512_cvtneps_pbh(x.part[0])));
}

HEARTH_INLINE Ints from_i8(Words4 bytes) {
  return {IntRegister(_mm512_cvtepi8_epi32(__m128i(bytes)))};
}

HEARTH_INLINE void store_i8(void* to, Ints x) {
  _mm_storeu_si128(static_cast<__m128i*>(to), _mm512_cvtepi32_epi8(__m512i(x.part[0])));
}

HEARTH_INLINE Floats load_bf16(const void* from) {
  return {FloatRegister(_mm512_slli_epi32(_mm512_cvtepu16_epi32(read<__m256i>(from)), 16))};
}

HEARTH_INLINE Floats from_f16(Halves8 low, Halves8 high) {
  return {_mm512_cvtph_ps(_mm256_set_m128i(__m128i(high), __m128i(low)))};
}

#define HEARTH_WIDE_HALVES

HEARTH_INLINE Floats splat_f16(uint16_t value) {
  return {_mm512_cvtph_ps(_mm256_set1_epi16(static_cast<int16_t>(value)))};
}

// By way of memory, the load would wait for two stores to retire.
HEARTH_INLINE Floats from_bf16_twice(Halves8 x) {
  const __m256i twice = _mm256_set_m128i(__m128i(x), __m128i(x));
  return load_bf16(&twice);
}

HEARTH_INLINE Floats load_f16(const void* from) {
  return {_mm512_cvtph_ps(read<__m256i>(from))};
}

HEARTH_INLINE void store_f16(void* to, Floats x) {
  _mm256_storeu_si256(static_cast<__m256i*>(to),
                      _mm512_cvtps_ph(x.part[0], _MM_FROUND_TO_NEAREST_INT));
}

HEARTH_INLINE Floats spread_f16_pair(const void* from) {
  constexpr int64_t first = 0x0100010001000100;
  constexpr int64_t second = 0x0302030203020302;
  const __m256i order = _mm256_set_epi64x(second, second, first, first);
  return {_mm512_cvtph_ps(_mm256_shuffle_epi8(_mm256_set1_epi32(read<int32_t>(from)), order))};
}

HEARTH_INLINE Ints load_halves(const void* low, const void* high) {
  return {IntRegister(
      _mm512_inserti64x4(_mm512_castsi256_si512(read<__m256i>(low)), read<__m256i>(high), 1))};
}

HEARTH_INLINE Ints load_twice(const void* from) {
  return {IntRegister(_mm512_broadcast_i64x4(read<__m256i>(from)))};
}

HEARTH_INLINE Ints load_each_twice(const void* low, const void* high) {
  return {IntRegister(_mm512_mask_broadcast_i32x4(_mm512_broadcast_i32x4(read<__m128i>(low)),
                                                  0xFF00, read<__m128i>(high)))};
}

HEARTH_INLINE Ints load_fifth_bits(const void* low, const void* high) {
  const uint64_t bits = read<uint32_t>(low) | uint64_t{read<uint32_t>(high)} << 32;
  return {IntRegister(_mm512_maskz_mov_epi8(bits, _mm512_set1_epi8(16)))};
}

HEARTH_INLINE Ints look_up(Words4 table, Ints indices) {
  return {IntRegister(
      _mm512_shuffle_epi8(_mm512_broadcast_i32x4(__m128i(table)), __m512i(indices.part[0])))};
}

HEARTH_INLINE Ints load_as_u16(const uint8_t* from) {
  return {IntRegister(_mm512_cvtepu8_epi16(read<__m256i>(from)))};
}

HEARTH_INLINE Ints narrow_twice(Ints x) {
  return {IntRegister(_mm512_broadcast_i64x4(_mm512_cvtepi16_epi8(__m512i(x.part[0]))))};
}

template <int Width, class Address>
HEARTH_INLINE IntRegister join(Address address) {
  static_assert(Width == 8);
  const auto pair = [&](int first) HEARTH_INLINE_LAMBDA {
    return _mm_set_epi64x(read<int64_t>(address(first + 1)), read<int64_t>(address(first)));
  };
  const __m512i low = _mm512_castsi256_si512(_mm256_set_m128i(pair(2), pair(0)));
  return IntRegister(_mm512_inserti64x4(low, _mm256_set_m128i(pair(6), pair(4)), 1));
}

#define HEARTH_WORD_LOOK_UP

/// Replaces each of 32 items of 16 bits by that item of a table. Higher bits of an index are
/// ignored.
template <int Items>
HEARTH_INLINE Ints look_up_words(const uint16_t* table, Ints indices) {
  const auto at = __m512i(indices.part[0]);
  if constexpr (Items == 64) {
    return {IntRegister(
        _mm512_permutex2var_epi16(read<__m512i>(table), at, read<__m512i>(table + 32)))};
  } else {
    constexpr int half = Items / 2;
    return {IntRegister(
        _mm512_mask_blend_epi16(_mm512_test_epi16_mask(at, _mm512_set1_epi16(half)),
                                __m512i(look_up_words<half>(table, indices).part[0]),
                                __m512i(look_up_words<half>(table + half, indices).part[0])))};
  }
}

/// Byte i is byte from[i] of the 16 that it is among.
HEARTH_INLINE Ints pick_bytes(Ints bytes, Ints from) {
  return {IntRegister(_mm512_shuffle_epi8(__m512i(bytes.part[0]), __m512i(from.part[0])))};
}

/// Item i, of 16 bits, is item from[i].
HEARTH_INLINE Ints pick_words(Ints words, Ints from) {
  return {IntRegister(_mm512_permutexvar_epi16(__m512i(from.part[0]), __m512i(words.part[0])))};
}

/// Moves each item of 16 bits down by its own distance.
HEARTH_INLINE Ints shift_words(Ints words, Ints by) {
  return {IntRegister(_mm512_srlv_epi16(__m512i(words.part[0]), __m512i(by.part[0])))};
}

/// As look_up(), in `if_set` for the bytes whose bits are set.
HEARTH_INLINE Ints look_up_either(Words4 if_clear, Words4 if_set, Ints indices,
                                  const uint8_t* bits) {
  const auto clear = __m512i(look_up(if_clear, indices).part[0]);
  const auto set = __m512i(look_up(if_set, indices).part[0]);
  return {IntRegister(_mm512_mask_mov_epi8(clear, read<uint64_t>(bits), set))};
}

}  // namespace hearth::cpu::HEARTH_ISA
