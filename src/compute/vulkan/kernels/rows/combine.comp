#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/kernels/rows/jobs.h"

// A thread an item. In a prompt, memory bounds it.

JOB(CombineJob);

void main() {
  const int row = int(gl_WorkGroupID.y), column = int(gl_WorkGroupID.x) * threads + thread_index();
  if (column >= job.to.width) return;
  Floats to = row_of(job.to, row);
  float sum = job.accumulate != 0 ? to.at[column] : 0;
  const int first = row * job.used, end = first + job.used;
  for (int pick = first; pick < end; pick += 4) {
    // Four loads are in flight at a time, since in decoding their latency is all of the cost.
    vec4 weights, items;
    [[unroll]] for (int i = 0; i < 4; ++i) {
      weights[i] = Floats(job.weights).at[min(pick + i, end - 1)];
      items[i] = row_of(job.experts, min(pick + i, end - 1)).at[column];
    }
    [[unroll]] for (int i = 0; i < 4; ++i)
      sum = pick + i < end ? fma(weights[i], items[i], sum) : sum;
  }
  if (job.shared_expert.data != 0)
    sum = fma(Floats(job.shared_weights).at[row], row_of(job.shared_expert, row).at[column], sum);
  to.at[column] = sum;
}
