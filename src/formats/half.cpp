#include "formats/half.h"

#include <bit>

namespace hearth {
namespace {

constexpr uint32_t float_sign = 0x8000'0000;
constexpr uint32_t float_infinity = 0x7F80'0000;
constexpr uint32_t f16_sign = 0x8000;
constexpr uint32_t f16_infinity = 0x7C00;
constexpr uint32_t f16_nan = 0x7E00;
constexpr uint32_t f16_smallest_normal = 0x0400;
constexpr int f16_dropped_bits = 13;
constexpr uint32_t exponent_offset = (127 - 15) << 23;

/// Shifts right, rounding to the nearest and ties to even. A carry rightly raises the exponent.
constexpr uint32_t shift_rounding(uint32_t bits, int shift) {
  const uint32_t is_odd = (bits >> shift) & 1;
  return (bits + (1U << (shift - 1)) - 1 + is_odd) >> shift;
}

}  // namespace

float f16_to_float(uint16_t bits) {
  const uint32_t magnitude = bits & ~f16_sign;
  uint32_t wide = (magnitude << f16_dropped_bits) + exponent_offset;
  if (magnitude >= f16_infinity) wide |= float_infinity;
  if (magnitude < f16_smallest_normal) {
    wide = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  }
  return std::bit_cast<float>(wide | (bits & f16_sign) << 16);
}

uint16_t float_to_f16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits & float_sign) >> 16;
  const uint32_t magnitude = bits & ~float_sign;
  if (magnitude > float_infinity) return sign | f16_nan;
  if (magnitude >= std::bit_cast<uint32_t>(0x1p16F)) return sign | f16_infinity;
  if (magnitude >= std::bit_cast<uint32_t>(0x1p-14F)) {
    return sign | shift_rounding(magnitude - exponent_offset, f16_dropped_bits);
  }
  // Floats just above one half are as far apart as f16's subnormals, so the addition rounds for us.
  const float raised = std::bit_cast<float>(magnitude) + 0.5F;
  return sign | (std::bit_cast<uint32_t>(raised) - std::bit_cast<uint32_t>(0.5F));
}

float bf16_to_float(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

uint16_t float_to_bf16(float value) {
  constexpr uint32_t quiet_bit = 0x40;
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & ~float_sign) > float_infinity) return (bits >> 16) | quiet_bit;
  return shift_rounding(bits, 16);
}

}  // namespace hearth
