#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/heads/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// Adds the gates' gradient to that of their few channels. Latency bounds it.

JOB(GateInputJob);

void main() {
  FOR_QUADS(at, job.extent) {
    vec4 sum = load(job.d_input, at.row, at.column);
    for (int head = 0; head < job.heads; ++head)
      sum += floats_of(job.d_gates, at.row).at[head] * load_floats(job.weights, head, at.column);
    store(job.d_input, at.row, at.column, sum);
  }
}
