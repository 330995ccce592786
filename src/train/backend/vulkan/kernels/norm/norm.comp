#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/norm/inputs.glsl"
#include "train/backend/vulkan/kernels/norm/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// A subgroup goes through a row twice, the second time from cache. Memory bounds it.

JOB(NormJob);

void main() {
  const int row = subgroup_row(), width = job.inputs.width;
  if (row >= job.inputs.rows) return;
  const vec2 weights = blend_weights(job.inputs);
  float squares = 0;
  for (int column = 4 * lane_index(); column < width; column += 4 * subgroup_size) {
    const vec4 x = load_both(job.inputs, row, column) * weights;
    squares += dot(x, x);
  }
  const float inverse_rms = inversesqrt(subgroupAdd(squares) / width + job.epsilon);
  for (int column = 4 * lane_index(); column < width; column += 4 * subgroup_size) {
    const vec4 x = load_both(job.inputs, row, column) * weights;
    store(job.to, row, column, x * inverse_rms * gain_at(job.inputs, column));
    if (exists(job.inputs.other)) store(job.blended, row, column, x);
  }
}
