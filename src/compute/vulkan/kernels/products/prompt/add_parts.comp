#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/kernels/products/output.glsl"
#include "compute/vulkan/kernels/products/prompt/jobs.h"

// Ends a product whose sums were split among workgroups. A thread an item; the cache bounds it.

JOB(PartsJob);

float add_up(Address parts, int row, int column) {
  const int rows = int(gl_NumWorkGroups.y);
  float sum = 0;
  for (int part = 0; part < job.count; ++part)
    sum += Floats(parts).at[(part * rows + row) * job.result.to.width + column];
  return sum;
}

void main() {
  const int row = int(gl_WorkGroupID.y), column = int(gl_WorkGroupID.x) * threads + thread_index();
  if (column >= job.result.to.width) return;
  const bool gated = job.gate_parts != 0;
  write_output(job.result, gated, row, column, 0, add_up(job.parts, row, column),
               gated ? add_up(job.gate_parts, row, column) : 0);
}
