#pragma once

#include <arm_neon.h>

#include "compute/cpu/kernels/quarters.h"

// Arm NEON with the dot product extension. isa_portable.h documents each function.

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
  return vfmaq_f32(c, a, b);
}

template <int MaxCode>
HEARTH_INLINE IntRegister dot_add(IntRegister partial, IntRegister codes, IntRegister activations) {
  return vdotq_s32(partial, int8x16_t(codes), int8x16_t(activations));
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

HEARTH_INLINE Ints from_i8(Words4 bytes) {
  const int16x8_t low = vmovl_s8(vget_low_s8(int8x16_t(bytes)));
  const int16x8_t high = vmovl_high_s8(int8x16_t(bytes));
  return {vmovl_s16(vget_low_s16(low)), vmovl_high_s16(low), vmovl_s16(vget_low_s16(high)),
          vmovl_high_s16(high)};
}

HEARTH_INLINE void store_i8(void* to, Ints x) {
  const int16x8_t low = vuzp1q_s16(int16x8_t(x.part[0]), int16x8_t(x.part[1]));
  const int16x8_t high = vuzp1q_s16(int16x8_t(x.part[2]), int16x8_t(x.part[3]));
  vst1q_s8(static_cast<int8_t*>(to), vuzp1q_s8(int8x16_t(low), int8x16_t(high)));
}

HEARTH_INLINE Floats load_bf16(const void* from) {
  const auto low = read<uint16x8_t>(from);
  const auto high = read<uint16x8_t>(static_cast<const char*>(from) + 16);
  return {FloatRegister(vshll_n_u16(vget_low_u16(low), 16)),
          FloatRegister(vshll_high_n_u16(low, 16)),
          FloatRegister(vshll_n_u16(vget_low_u16(high), 16)),
          FloatRegister(vshll_high_n_u16(high, 16))};
}

HEARTH_INLINE Floats from_f16(Halves8 low, Halves8 high) {
  return {vcvt_f32_f16(vget_low_f16(float16x8_t(low))), vcvt_high_f32_f16(float16x8_t(low)),
          vcvt_f32_f16(vget_low_f16(float16x8_t(high))), vcvt_high_f32_f16(float16x8_t(high))};
}

HEARTH_INLINE Floats load_f16(const void* from) {
  return from_f16(read<Halves8>(from), read<Halves8>(static_cast<const char*>(from) + 16));
}

HEARTH_INLINE void store_f16(void* to, Floats x) {
  HEARTH_UNROLL for (int i = 0; i < parts; ++i) {
    vst1_u16(static_cast<uint16_t*>(to) + 4 * i, uint16x4_t(vcvt_f16_f32(x.part[i])));
  }
}

HEARTH_INLINE Floats spread_f16_pair(const void* from) {
  const float32x4_t pair = vcvt_f32_f16(float16x4_t(vdup_n_u32(read<uint32_t>(from))));
  const FloatRegister first = vdupq_laneq_f32(pair, 0);
  const FloatRegister second = vdupq_laneq_f32(pair, 1);
  return {first, first, second, second};
}

HEARTH_INLINE Ints look_up(Words4 table, Ints indices) {
  return each(
      [=](IntRegister i) { return IntRegister(vqtbl1q_u8(uint8x16_t(table), uint8x16_t(i))); },
      indices);
}

}  // namespace hearth::cpu::HEARTH_ISA
