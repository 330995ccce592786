#ifndef HEARTH_TRAIN_VULKAN_NORM_INPUTS_GLSL
#define HEARTH_TRAIN_VULKAN_NORM_INPUTS_GLSL

#include "train/backend/vulkan/kernels/norm/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

vec2 blend_weights(NormInputs inputs) {
  if (!exists(inputs.other)) return vec2(1, 0);
  return vec2(Floats(inputs.x_weight).at[0], Floats(inputs.other_weight).at[0]);
}

/// A quad of `x` and one of `other`. Times the weights, that is their blend.
mat2x4 load_both(NormInputs inputs, int row, int column) {
  return mat2x4(load(inputs.x, row, column),
                exists(inputs.other) ? load(inputs.other, row, column) : vec4(0));
}

vec4 gain_at(NormInputs inputs, int column) {
  return inputs.gain != 0 ? Floats4(inputs.gain).at[column / 4] : vec4(1);
}

#endif
