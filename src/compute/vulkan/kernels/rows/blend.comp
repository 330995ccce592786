#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/kernels/rows/jobs.h"

// A workgroup a row.

JOB(BlendJob);

void main() {
  const int row = int(gl_WorkGroupID.x);
  Floats from = row_of(job.from, row), to = row_of(job.to, row), factors = Floats(job.factors);
  for (int i = thread_index(); i < job.to.width; i += threads) {
    float added = factors.at[1];
    if (job.gates.data != 0)
      added *= sigmoid(row_of(job.gates, row).at[i / (job.to.width / job.gates.width)]);
    to.at[i] = factors.at[0] * to.at[i] + added * from.at[i];
  }
}
