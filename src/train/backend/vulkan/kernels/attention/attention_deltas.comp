#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/attention/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// Four lanes a head. Memory bounds it.

JOB(DeltasJob);

void main() {
  const int index = flat_group() * (threads / 4) + thread_index() / 4;
  const int row = index / job.heads, head = index - row * job.heads, own = lane_index() % 4;
  if (row >= job.rows) return;
  float sum = 0;
  for (int first = 4 * own; first < job.head_size; first += 32) {
    [[unroll]] for (int i = 0; i < 32; i += 16) {
      const int column = head * job.head_size + first + i;
      sum += dot(load(job.result, row, column), load(job.d_out, row, column));
    }
  }
  sum = sum_over_four_lanes(sum);
  const int sequence = row / job.context;
  if (own == 0)
    floats_of(job.deltas, sequence * job.heads + head).at[row - sequence * job.context] = sum;
}
