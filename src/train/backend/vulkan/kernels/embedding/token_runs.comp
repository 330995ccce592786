#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/embedding/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// A thread sums a quad of each run in its chunk. Memory's latency bounds it.

JOB(TokenRunsJob);

void main() {
  const int count = Ints(job.starts).at[job.vocabulary];
  FOR_QUADS(at, job.extent) {
    const int first = at.row * chunk_positions, end = min(first + chunk_positions, count);
    const int gate = at.column / job.gate_width;
    int token = -1;
    vec4 sum = vec4(0);
    for (int i = first; i < end; ++i) {
      const int position = Ints(job.positions).at[i], next = Ints(job.tokens).at[position];
      const float gain = exists(job.gates) ? floats_of(job.gates, position).at[gate] : 1;
      const vec4 d = gain * load(job.d_out, position, at.column);
      if (next != token && token >= 0) store_floats(job.parts, token + at.row, at.column, sum);
      sum = next == token ? sum + d : d;
      token = next;
    }
    if (token >= 0) store_floats(job.parts, token + at.row, at.column, sum);
  }
}
