#version 460
#include "compute/vulkan/runtime/common.glsl"

// OpSDot on packed bytes, which older compilers have no name for.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [ 6018, 6019 ],
                  id = 4450) int dot_bytes(uint a, uint b, spirv_literal int format);

float dot_runs(int type, uvec4 weights[2], uvec4 items[2], int runs) {
  int sum = 0;
  [[unroll]] for (int i = 0; i < 4 * runs; ++i)
    sum += dot_bytes(weights[i / 4][i % 4], items[i / 4][i % 4], 0);
  return float(sum);
}

#include "compute/vulkan/kernels/products/decoding/byte_dots.glsl"
