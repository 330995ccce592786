#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/kernels/weights/weights.glsl"

// Without integer dot products. These sums are small enough for float32 to hold exactly, and the
// compiler converts each word of codes once for all that it meets.

float dot_runs(int type, uvec4 weights[2], uvec4 items[2], int runs) {
  float sum = 0;
  [[unroll]] for (int i = 0; i < 4 * runs; ++i) {
    const vec4 w = codes_to_floats(type, weights[i / 4][i % 4]);
    const vec4 x = codes_to_floats(Q8_0, items[i / 4][i % 4]);
    sum = fma(w.x, x.x, fma(w.y, x.y, fma(w.z, x.z, fma(w.w, x.w, sum))));
  }
  return sum;
}

#include "compute/vulkan/kernels/products/decoding/byte_dots.glsl"
