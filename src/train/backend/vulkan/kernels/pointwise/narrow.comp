#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/pointwise/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// Memory bounds it.

JOB(NarrowJob);

void main() {
  FOR_QUADS(at, job.extent) {
    store(job.to, at.row, at.column, load_floats(job.x, at.row, at.column));
  }
}
