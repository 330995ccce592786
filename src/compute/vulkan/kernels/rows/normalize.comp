#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/kernels/norm.glsl"
#include "compute/vulkan/kernels/rows/jobs.h"

// A workgroup a row.

JOB(NormalizeJob);

void main() {
  const int row = int(gl_WorkGroupID.x);
  const RowNorm found = find_norm(job.norm, row_address(job.from, row), job.from.width);
  const float gain = job.gain != 0 ? Floats(job.gain).at[0] : 1;
  Floats from = row_of(job.from, row), to = row_of(job.to, row);
  for (int i = thread_index(); i < job.to.width; i += threads) {
    const float old = job.accumulate != 0 ? to.at[i] : 0;
    to.at[i] = gain * (old + apply_norm(job.norm, found, from.at[i], i));
  }
}
