#pragma once

#include "compute/cpu/kernels/kernels.h"
#include "compute/cpu/kernels/weight_types.h"

// In the Int16 form a row is cut into equal runs that each have a scale. The scales follow the
// pairs.

namespace hearth::cpu::HEARTH_ISA {

#ifdef HEARTH_INT16_PRODUCT
constexpr int max_int16_run = 640;

HEARTH_INLINE int int16_run(int width) {
  return round_up(divide_up(width, divide_up(width, max_int16_run)), 2 * lanes);
}

/// Where the scales of a row start, in pairs.
HEARTH_INLINE int int16_scales_offset(int width) {
  return round_up(width, 2 * lanes) / 2;
}

/// Calls visit(i, first, second) with the two vectors at each 32 items, padded with zeros.
template <class Type, class Visit>
HEARTH_INLINE void for_each_32(const std::byte* run, int count, Visit visit) {
  const auto at = [=](int64_t i) { return run + i * Type::item_bytes; };
  int i = 0;
  for (; i + 2 * lanes <= count; i += 2 * lanes)
    visit(i, Type::load(at(i)), Type::load(at(i + lanes)));
  if (const int left = count - i; left > 0) {
    visit(i, load_tail<Type>(at(i), min(left, lanes)),
          left > lanes ? load_tail<Type>(at(i + lanes), left - lanes) : Floats{});
  }
}

/// The scale brings the run's length to at most 2^15. So every item fits in 16 bits, and by Cauchy
/// and Schwarz the dot product of two runs fits in 32. It is a power of two, which leaves most
/// weights that came from 16-bit floats exactly as they were.
template <class Type>
[[gnu::flatten, gnu::noinline]] float int16_scale(const std::byte* run, int count) {
  Floats even = {};
  Floats odd = {};
  for_each_32<Type>(run, count, [&](int /*i*/, Floats first, Floats second) {
    even = fma(first, first, even);
    odd = fma(second, second, odd);
  });
  const float least = __builtin_sqrtf(sum_lanes(even + odd)) * (1.0F / (INT16_MAX - 1));
  constexpr uint32_t fraction_bits = 0x007FFFFF;
  const uint32_t rounded_up = (read<uint32_t>(&least) + fraction_bits) & ~fraction_bits;
  return __builtin_isfinite(least) ? read<float>(&rounded_up) : __builtin_nanf("");
}

/// Pads the run with zeros to a whole number of 32.
template <class Type>
[[gnu::flatten, gnu::noinline]] void round_run(const std::byte* run, int count, float scale,
                                               uint32_t* pairs) {
  const Floats inverse = splat(scale > 0 ? 1 / scale : 0.0F);
  const auto rounded = [=](Floats x) { return bits_of(fma(x, inverse, splat(rounding_shift))); };
  for_each_32<Type>(run, count, [&](int i, Floats first, Floats second) {
    store(pairs + i / 2, low_halves(rounded(first), rounded(second)));
  });
}
#endif

}  // namespace hearth::cpu::HEARTH_ISA
