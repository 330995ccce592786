#ifndef HEARTH_TRAIN_VULKAN_FLOAT64_GLSL
#define HEARTH_TRAIN_VULKAN_FLOAT64_GLSL

// A Double is a true float64, which the host reads as it is. GPUs may have no such arithmetic, so
// the one thing done to it, adding a float32, is done in integers. Subnormals count as zero.

#include "compute/vulkan/runtime/common.glsl"

const uint64_t sign_bit = 1ul << 63, leading_bit = 1ul << 52;

uint64_t float64_of(float x) {
  const uint bits = floatBitsToUint(x), exponent = bits >> 23 & 0xFF;
  if (exponent == 0) return 0;
  return uint64_t(bits >> 31) << 63 | uint64_t(exponent == 0xFF ? 0x7FF : exponent + 896) << 52 |
         uint64_t(bits & 0x7FFFFF) << 29;
}

int exponent_of(uint64_t x) {
  return int(x >> 52) & 0x7FF;
}

uint64_t add_float64(uint64_t a, uint64_t b) {
  const int guard_bits = 9;
  const bool a_leads = (a & ~sign_bit) >= (b & ~sign_bit);  // a NaN leads all else
  const uint64_t large = a_leads ? a : b, small = a_leads ? b : a;
  const int gap = exponent_of(large) - exponent_of(small);
  if (exponent_of(large) == 0x7FF || exponent_of(small) == 0 || gap > 62) return large;

  const uint64_t first = (large & leading_bit - 1 | leading_bit) << guard_bits;
  const uint64_t second = (small & leading_bit - 1 | leading_bit) << guard_bits >> gap;
  const uint64_t sum = ((a ^ b) & sign_bit) != 0 ? first - second : first + second;
  if (sum == 0) return 0;
  const int top = sum >> 32 != 0 ? 32 + findMSB(uint(sum >> 32)) : findMSB(uint(sum));
  const uint64_t digits = ((sum << 62 - top >> 9) + 1) >> 1;
  // The leading digit, and a carry from the rounding, add to the exponent.
  const int exponent = exponent_of(large) + top - 52 - guard_bits;
  return large & sign_bit | (uint64_t(exponent - 1) << 52) + digits;
}

#endif
