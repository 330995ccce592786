#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/kernels/weights/weights.glsl"

// A thread a run.

layout(constant_id = 2) const int type = 0;
JOB(EmbedJob);

void main() {
  const int row = int(gl_WorkGroupID.y), run = int(gl_WorkGroupID.x) * threads + thread_index();
  const int first = run * run_size, count = min(run_size, job.to.width - first);
  if (count <= 0) return;
  const Address from = advance(job.table, Ints(job.ids).at[row], job.row_bytes);
  vec4 weights[4];
  run_weights(type, fetch_run(type, from, run, job.to.width), job.grids, weights);
  Floats to = row_of(job.to, row);
  [[unroll]] for (int i = 0; i < run_size; ++i) {
    if (i >= count) break;
    const float old = job.accumulate != 0 ? to.at[first + i] : 0;
    to.at[first + i] = old + job.scale * weights[i / 4][i % 4];
  }
}
