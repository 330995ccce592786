#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/runtime/reduce.glsl"
#include "train/backend/vulkan/kernels/quads.glsl"
#include "train/backend/vulkan/kernels/sums/float64.glsl"
#include "train/backend/vulkan/kernels/sums/jobs.h"

// The last step of every long sum: a workgroup a column. Latency bounds it.

JOB(ColumnSumsJob);
VIEW(Longs, uint64_t, 8);

void main() {
  const int column = flat_group();
  if (column >= job.columns) return;
  vec4 sums = vec4(0);
  for (int first = thread_index(); first < job.rows; first += 4 * threads) {
    [[unroll]] for (int i = 0; i < 4; ++i) {
      const int row = first + i * threads;
      if (row < job.rows) sums[i] += floats_of(job.parts, row).at[column];
    }
  }
  const float sum = workgroup_sum(dot(sums, vec4(1)));
  if (thread_index() != 0) return;
  if (job.total_bytes == 4) {
    Floats(job.totals).at[column] += sum;
  } else {
    Longs(job.totals).at[column] = add_float64(Longs(job.totals).at[column], float64_of(sum));
  }
}
