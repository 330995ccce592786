#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/embedding/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// A thread adds a quad of a token's parts, in order. The commonest token bounds it.

JOB(TableGradientJob);

void main() {
  FOR_QUADS(at, job.extent) {
    const int first = Ints(job.starts).at[at.row], end = Ints(job.starts).at[at.row + 1];
    if (first == end) continue;
    vec4 sum = load_floats(job.d_table, at.row, at.column);
    for (int chunk = first / chunk_positions; chunk * chunk_positions < end; ++chunk)
      sum += load_floats(job.parts, at.row + chunk, at.column);
    store_floats(job.d_table, at.row, at.column, sum);
  }
}
