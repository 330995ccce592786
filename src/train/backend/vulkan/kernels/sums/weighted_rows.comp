#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/quads.glsl"
#include "train/backend/vulkan/kernels/sums/jobs.h"

// A thread sums a quad of some rows, with one column of the weights. Memory bounds it.

JOB(WeightedRowsJob);

void main() {
  FOR_QUADS(at, job.extent) {
    const int weight = at.column / job.width, column = at.column - weight * job.width;
    const int first = at.row * job.part_rows, end = min(first + job.part_rows, job.rows);
    vec4 sum = vec4(0);
    for (int row = first; row < end; ++row) {
      const vec4 y = exists(job.y) ? load(job.y, row, column) : vec4(1);
      sum += floats_of(job.weights, row).at[weight] * load(job.x, row, column) * y;
    }
    store_floats(job.parts, at.row, at.column, sum);
  }
}
