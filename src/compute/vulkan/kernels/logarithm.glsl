#ifndef HEARTH_VULKAN_LOGARITHM_GLSL
#define HEARTH_VULKAN_LOGARITHM_GLSL

#include "compute/vulkan/runtime/common.glsl"

/// log(1 + x) for x from -1/2 to 1, by the series of the inverse hyperbolic tangent. Near 1 the
/// built-in logarithm may be off by 2^-21, however small its result.
float log_one_plus(float x) {
  const float ratio = x / (2 + x), square = ratio * ratio;
  float series = 0;
  [[unroll]] for (int power = 15; power >= 1; power -= 2)
    series = fma(series, square, 2.0 / power);
  return ratio * series;
}

#endif
