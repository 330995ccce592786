#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/kernels/limits/jobs.h"

// Multiplies and adds floats, four to a chain, in registers.

JOB(LimitJob);

void main() {
  // Each thread has its own, or a compiler could compute one for all.
  const vec4 factors = Floats4(job.memory).at[thread_index()];
  vec4 sums[limit_chains];
  [[unroll]] for (int i = 0; i < limit_chains; ++i)
    sums[i] = vec4(i);
  for (int round = 0; round < job.rounds; round += 8) {
    [[unroll]] for (int i = 0; i < 8 * limit_chains; ++i)
      sums[i % limit_chains] = fma(sums[i % limit_chains], factors, vec4(1));
  }
  vec4 total = vec4(0);
  [[unroll]] for (int i = 0; i < limit_chains; ++i)
    total += sums[i];
  if (total == vec4(-1)) Floats4(job.memory).at[0] = total;  // never, but the compiler cannot know
}
