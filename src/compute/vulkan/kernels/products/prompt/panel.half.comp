#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/kernels/products/prompt/halves.glsl"
#include "compute/vulkan/kernels/products/prompt/jobs.h"
#include "compute/vulkan/kernels/weights/weights.glsl"

// Unpacks weights once, for a product of so many rows that its tiles would each do it again.
//
// A thread a run, and 16 neighbours share a row. Writing to memory bounds it.

layout(constant_id = 2) const int type = 0;
layout(constant_id = 3) const int step_chunks = 8;
JOB(PanelJob);

const int runs_across = 16;

void store_chunk(int row, int chunk, uvec4 items) {
  const int step = chunk / step_chunks;
  if (row >= job.to.rows || step >= job.to.steps) return;
  Words4(job.to.chunks).at[(step * job.to.rows + row) * step_chunks + chunk % step_chunks] = items;
}

void main() {
  const int run = int(gl_WorkGroupID.x) * runs_across + thread_index() % runs_across;
  const int row = (int(gl_WorkGroupID.y) * threads + thread_index()) / runs_across;
  // Past the width any weights will do, since they meet zeros.
  const Address from = advance(job.weight, min(row, job.to.rows - 1), job.row_bytes);
  const PackedRun fetched = fetch_run(type, from, min(run, (job.width - 1) / run_size), job.width);
  vec4 weights[4];
  run_weights(type, fetched, job.grids, weights);
  const uvec4 front = half_chunk(weights[0], weights[1]), back = half_chunk(weights[2], weights[3]);

  // Two threads trade a chunk, so that each store fills whole sectors of 32 bytes.
  const bool is_odd = run % 2 != 0;
  const uvec4 traded = subgroupShuffleXor(is_odd ? front : back, 1);
  const int first = run / 2 * 4 + run % 2;
  store_chunk(row, first, is_odd ? traded : front);
  store_chunk(row, first + 2, is_odd ? back : traded);
}
