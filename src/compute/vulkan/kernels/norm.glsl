#ifndef HEARTH_VULKAN_NORM_GLSL
#define HEARTH_VULKAN_NORM_GLSL

// The norm of one row, by a whole workgroup.

#include "compute/vulkan/kernels/views.h"
#include "compute/vulkan/runtime/reduce.glsl"

struct RowNorm {
  float mean;
  float gain;
};

RowNorm find_norm(NormView norm, Address row, int width) {
  if (norm.scale == 0) return RowNorm(0, 1);
  float mean = 0;
  if (norm.subtract_mean != 0) {
    for (int i = thread_index(); i < width; i += threads) mean += Floats(row).at[i];
    mean = workgroup_sum(mean) / width;
  }
  float squares = 0;
  for (int i = thread_index(); i < width; i += threads) {
    const float x = Floats(row).at[i] - mean;
    squares = fma(x, x, squares);
  }
  return RowNorm(mean, inversesqrt(workgroup_sum(squares) / width + norm.epsilon));
}

float apply_norm(NormView norm, RowNorm found, float x, int column) {
  if (norm.scale == 0) return x;
  x = (x - found.mean) * found.gain * Floats(norm.scale).at[column];
  return norm.bias != 0 ? x + Floats(norm.bias).at[column] : x;
}

#endif
