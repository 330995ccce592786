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
  __m512i result = _mm512_setzero_si512();
  HEARTH_UNROLL for (int i = 0; i < register_bytes / Width; ++i) {
    if constexpr (Width == 8) {
      result = _mm512_mask_set1_epi64(result, 1 << i, read<int64_t>(address(i)));
    } else {
      result = _mm512_mask_set1_epi32(result, 1 << i, read<int32_t>(address(i)));
    }
  }
  return IntRegister(result);
}

HEARTH_INLINE Ints add_or_subtract(uint8_t base, Ints bytes, const uint8_t* bits) {
  const __m512i bases = _mm512_set1_epi8(static_cast<char>(base));
  const auto x = __m512i(bytes.part[0]);
  return {
      IntRegister(_mm512_mask_sub_epi8(_mm512_add_epi8(bases, x), read<uint64_t>(bits), bases, x))};
}

}  // namespace hearth::cpu::HEARTH_ISA
