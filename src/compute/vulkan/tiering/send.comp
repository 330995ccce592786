#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/tiering/jobs.h"

// A row of workgroups copies each parcel to main memory. The latency of the bus bounds it.

JOB(SendJob);

void main() {
  const ParcelCopy parcel = job.parcels[gl_WorkGroupID.y];
  const int step = int(gl_NumWorkGroups.x) * threads;
  for (int i = int(gl_WorkGroupID.x) * threads + thread_index(); i < parcel.words; i += step)
    Words(parcel.to).at[i] = Words(parcel.from).at[i];
}
