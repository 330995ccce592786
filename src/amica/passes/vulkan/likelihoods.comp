#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "amica/passes/vulkan/jobs.h"

// A thread a sample, through its groups of sources in order.

JOB(LikelihoodsJob);

void main() {
  const int t = int(gl_WorkGroupID.x) * threads + thread_index();
  float sum = 0;
  for (int group = 0; group < job.groups; ++group)
    sum += Floats(job.logs).at[group * job.samples + t];
  Floats(job.likelihoods).at[t] = sum;
}
