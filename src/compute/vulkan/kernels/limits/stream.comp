#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/kernels/limits/jobs.h"

// Each workgroup reads a stretch of memory. Nothing else bounds it.

JOB(LimitJob);

void main() {
  const int round_items = limit_chains * threads;
  Words4 own = Words4(advance(job.memory, flat_group(), 16 * round_items * job.rounds));
  uvec4 checksum = uvec4(0);
  for (int round = 0; round < job.rounds; ++round) {
    [[unroll]] for (int i = 0; i < limit_chains; ++i)
      checksum |= own.at[round * round_items + i * threads + thread_index()];
  }
  if (checksum == uvec4(1)) own.at[0] = checksum;  // never, but the compiler cannot know
}
