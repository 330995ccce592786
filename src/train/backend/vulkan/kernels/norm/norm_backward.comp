#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/norm/inputs.glsl"
#include "train/backend/vulkan/kernels/norm/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// A subgroup goes through a row twice, the second time from cache. Memory bounds it.

JOB(NormBackwardJob);

vec4 d_normed(int row, int column) {
  return load(job.d_out, row, column) * gain_at(job.inputs, column);
}

void main() {
  const int row = subgroup_row(), width = job.inputs.width;
  if (row >= job.inputs.rows) return;
  const vec2 weights = blend_weights(job.inputs);
  vec2 sums = vec2(0);
  for (int column = 4 * lane_index(); column < width; column += 4 * subgroup_size) {
    const vec4 x = load_both(job.inputs, row, column) * weights;
    sums += vec2(dot(x, x), dot(x, d_normed(row, column)));
  }
  const vec2 means = subgroupAdd(sums) / width;
  const float inverse_rms = inversesqrt(means.x + job.epsilon);
  const float along = means.y * inverse_rms * inverse_rms;

  vec2 d_weights = vec2(0);
  for (int column = 4 * lane_index(); column < width; column += 4 * subgroup_size) {
    const mat2x4 both = load_both(job.inputs, row, column);
    const vec4 arrived = exists(job.d_input) ? load(job.d_input, row, column) : vec4(0);
    const vec4 d_other = job.adds_to_other != 0 ? load(job.d_other, row, column) : vec4(0);
    const vec4 d = (d_normed(row, column) - both * weights * along) * inverse_rms + arrived;
    store(job.d_x, row, column, d * weights.x);
    if (exists(job.inputs.other)) store(job.d_other, row, column, d_other + d * weights.y);
    d_weights += d * both;
  }
  d_weights = subgroupAdd(d_weights);
  if (lane_index() == 0) Floats4(job.figures).at[row] = vec4(d_weights, weights * inverse_rms);
}
