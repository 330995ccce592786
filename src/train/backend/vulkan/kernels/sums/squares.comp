#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/runtime/reduce.glsl"
#include "train/backend/vulkan/kernels/quads.glsl"
#include "train/backend/vulkan/kernels/sums/jobs.h"

// Each workgroup gives the sum of its squares. Memory bounds it.

JOB(SquaresJob);

void main() {
  float sum = 0;
  FOR_QUADS(at, job.extent) {
    const vec4 x = load_floats(job.x, at.row, at.column);
    sum += dot(x, x);
  }
  sum = workgroup_sum(sum);
  if (thread_index() == 0) Floats(job.parts).at[flat_group()] = sum;
}
