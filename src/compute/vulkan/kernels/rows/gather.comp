#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/kernels/rows/jobs.h"

// A workgroup a row.

JOB(GatherJob);

void main() {
  const int row = int(gl_WorkGroupID.x), id = Ints(job.ids).at[row];
  Floats from = row_of(job.from, job.scatters != 0 ? row : id);
  Floats to = row_of(job.to, job.scatters != 0 ? id : row);
  for (int i = thread_index(); i < job.to.width; i += threads) to.at[i] = from.at[i];
}
