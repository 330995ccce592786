#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/kernels/attention/paging.glsl"
#include "compute/vulkan/kernels/attention/turn.glsl"

// An 8-bit cache holds its heads turned, so queries are turned before attention, and its results
// are turned back. A workgroup a head.

JOB(TurnHeadsJob);

void main() {
  const int head = int(gl_WorkGroupID.x), row = int(gl_WorkGroupID.y);
  const int padded_size = padded(job.from_size);
  for (int i = thread_index(); i < padded_size; i += threads)
    head_items[i] = i < job.from_size ? row_of(job.from, row).at[head * job.from_stride + i] : 0;
  turn_head(padded_size);
  for (int i = thread_index(); i < job.to_size; i += threads) {
    float item = head_items[i];
    if (job.gated_q.data != 0)
      item *= sigmoid(row_of(job.gated_q, row).at[(2 * head + 1) * job.to_size + i]);
    row_of(job.to, row).at[head * job.to_size + i] = item;
  }
}
