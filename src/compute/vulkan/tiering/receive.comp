#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/tiering/jobs.h"

// Copies the rows of the host's answer to their places. A row of workgroups takes one at a time,
// with four floats for each thread. The latency of the bus bounds it, so each row's items are asked
// for together with its number, and an answer that is not awaited is not looked at.

JOB(ReceiveJob);

void main() {
  if (Ints(job.awaited).at[0] == 0) return;
  const int four = int(gl_WorkGroupID.x) * threads + thread_index();
  if (4 * four >= job.to.width) return;
  const int count = Ints(job.count).at[0];
  for (int slot = int(gl_WorkGroupID.y); slot < count; slot += int(gl_NumWorkGroups.y)) {
    const vec4 items = Floats4(row_address(job.rows, slot)).at[four];
    Floats to = row_of(job.to, Ints(job.row_numbers).at[slot]);
    [[unroll]] for (int i = 0; i < 4; ++i) {
      if (4 * four + i < job.to.width) to.at[4 * four + i] = items[i];
    }
  }
}
