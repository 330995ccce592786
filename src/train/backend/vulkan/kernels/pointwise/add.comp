#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/pointwise/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// Memory bounds it.

JOB(AddJob);

void main() {
  FOR_QUADS(at, job.extent) {
    const vec4 sum = load(job.a, at.row, at.column) + load(job.b, at.row, at.column);
    store(job.to, at.row, at.column, sum);
  }
}
