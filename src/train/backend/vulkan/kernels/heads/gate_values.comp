#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/heads/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// Adds the gated embedding to a head of values, or finds its gate's gradient. Memory bounds it.

JOB(GateValuesJob);

void main() {
  const int index = flat_group() * (threads / head_lanes) + thread_index() / head_lanes;
  const int row = index / job.heads, head = index - row * job.heads;
  if (row >= job.rows) return;
  const int token = Ints(job.tokens).at[row], own = 4 * (lane_index() % head_lanes);
  const int first = head * job.head_size + own, stride = 4 * head_lanes;
  const int end = token < 0 ? 0 : (head + 1) * job.head_size;

  float sum = 0;
  if (exists(job.d_gates)) {
    for (int column = first; column < end; column += stride)
      sum += dot(load(job.values, row, column), load(job.table, token, column));
    const float gate = floats_of(job.gates, row).at[head];
    sum = sum_over_four_lanes(sum);
    if (own == 0) floats_of(job.d_gates, row).at[head] = sum * gate * (1 - gate / 2);
    return;
  }
  for (int column = own; column < job.channels; column += stride)
    sum += dot(load_floats(job.gate_weights, head, column), load(job.gate_input, row, column));
  const float gate = 2 * sigmoid(sum_over_four_lanes(sum));
  if (own == 0) floats_of(job.gates, row).at[head] = gate;
  for (int column = first; column < end; column += stride) {
    const vec4 value = load(job.values, row, column) + gate * load(job.table, token, column);
    store(job.values, row, column, value);
  }
}
