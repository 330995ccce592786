#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/runtime/reduce.glsl"
#include "train/backend/vulkan/kernels/halves/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// A workgroup a matrix. Its scale puts its largest item between 2^14 and 2^15, but is at most 2^60,
// so that float32 holds the product of two scales.

JOB(ScalesJob);

void main() {
  float exponent = 0;
  for (int i = thread_index(); i < job.groups; i += threads)
    exponent = max(exponent, Floats(job.parts).at[flat_group() * magnitude_parts + i]);
  const int power = min(14 - (int(workgroup_max(exponent)) - 127), 60);
  if (thread_index() == 0) Floats(job.scales).at[flat_group()] = intBitsToFloat(power + 127 << 23);
}
