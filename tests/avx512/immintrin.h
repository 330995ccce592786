#pragma once

// Takes the place of the compiler's <immintrin.h>, and is included before the kernels' first line.
// SIMDe supplies most intrinsics. Those that its version 0.7.4 lacks follow the descriptions in
// Intel's Software Developer's Manual.

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>

#define SIMDE_NO_NATIVE
#define SIMDE_NO_INLINE  // the unrolled kernels would take minutes to compile
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include "compute/cpu/kernel_table.h"

namespace hearth::emulation {

/// Converts each lane from In to Out.
template <class Result, class Out, class In, class Vector, class Convert>
[[gnu::noinline]] Result convert_lanes(Vector x, Convert convert) {
  constexpr int count = sizeof x / sizeof(In);
  In in[count];
  Out out[count];
  static_assert(sizeof out == sizeof(Result));
  std::memcpy(in, &x, sizeof in);
  for (int i = 0; i < count; ++i) out[i] = static_cast<Out>(convert(in[i]));
  return std::bit_cast<Result>(out);
}

template <class Result, class Out, class In, class Vector>
Result convert_lanes(Vector x) {
  return convert_lanes<Result, Out, In>(x, [](In value) { return value; });
}

/// The bfloat16 instructions take and give zero in place of a subnormal number.
inline float flush(float x) {
  return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x;
}

/// To the nearest, ties to even. A NaN stays one, made quiet.
inline uint32_t round_to_bf16(float x) {
  const auto bits = std::bit_cast<uint32_t>(flush(x));
  return std::isnan(x) ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

/// The upper item of each pair is added first, and each step is rounded.
[[gnu::noinline]] inline __m512 add_bf16_products(__m512 sum, __m512i a, __m512i b) {
  using Pairs [[gnu::vector_size(64)]] = uint32_t;
  for (int i = 0; i < 16; ++i) {
    for (const int shift : {16, 0}) {
      const auto item = [&](__m512i x) {
        return flush(std::bit_cast<float>(Pairs(x)[i] >> shift << 16));
      };
      sum[i] = flush(std::fma(item(a), item(b), flush(sum[i])));
    }
  }
  return sum;
}

/// Rounds once, where SIMDe's rounds the product too.
[[gnu::noinline]] inline __m512 fused_multiply_add(__m512 a, __m512 b, __m512 c) {
  for (int i = 0; i < 16; ++i) c[i] = std::fma(a[i], b[i], c[i]);
  return c;
}

}  // namespace hearth::emulation

#undef _mm512_fmadd_ps
#undef _mm512_dpbf16_ps
#define __m512bh __m512i
#define _mm512_fmadd_ps emulation::fused_multiply_add
#define _mm512_dpbf16_ps emulation::add_bf16_products
#define _mm512_cvtepi8_epi32 emulation::convert_lanes<__m512i, int32_t, int8_t>
#define _mm512_cvtepu8_epi16 emulation::convert_lanes<__m512i, int16_t, uint8_t>
#define _mm512_cvtepu16_epi32 emulation::convert_lanes<__m512i, int32_t, uint16_t>
#define _mm512_cvtepi32_epi8 emulation::convert_lanes<__m128i, int8_t, int32_t>
#undef _mm512_cvtepi32_epi16
#define _mm512_cvtepi32_epi16 emulation::convert_lanes<__m256i, int16_t, int32_t>
#define _mm512_cvtph_ps emulation::convert_lanes<__m512, float, _Float16>
#define _mm512_cvtps_ph(x, to_nearest) emulation::convert_lanes<__m256i, _Float16, float>(x)
#define _mm512_cvtneps_pbh(x) \
  emulation::convert_lanes<__m256i, uint16_t, float>(x, emulation::round_to_bf16)

// From here on the kernels take their AVX-512 paths, but ask for no real register or instruction.
#define __AVX512VNNI__ 1
#undef __x86_64__
#define target(features) nothrow
