#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "amica/passes/vulkan/compensated.glsl"
#include "amica/passes/vulkan/jobs.h"

// A thread a sum, through the parts in order. Memory's latency bounds it, so it asks for several at
// once.

JOB(TotalJob);

const int together = 16;

void main() {
  const int i = flat_group() * threads + thread_index();
  if (i >= job.part_size) return;
  vec2 total = Floats2(job.sums).at[i];
  for (int first = 0; first < job.part_count; first += together) {
    float items[together];
    [[unroll]] for (int n = 0; n < together; ++n) {
      items[n] = 0;
      if (first + n < job.part_count)
        items[n] = Floats(job.parts).at[(first + n) * job.part_size + i];
    }
    [[unroll]] for (int n = 0; n < together; ++n)
      total = plus(total, items[n]);
  }
  Floats2(job.sums).at[i] = total;
}
