#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/optimizers/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// A subgroup a line. The number of launches bounds it.

JOB(MuonStepJob);

void main() {
  const int line = subgroup_row(), count = min(job.extent.rows, job.extent.columns);
  if (line >= max(job.extent.rows, job.extent.columns)) return;
  const bool by_row = job.extent.rows >= job.extent.columns;
  float squares = 0;
  for (int i = lane_index(); i < count; i += subgroup_size) {
    const Address place =
        place_of(job.direction, by_row ? line : i, by_row ? i : line, activation_bytes);
    const float x = load_item(place, activation_bytes);
    squares += x * x;
  }
  squares = subgroupAdd(squares);
  if (lane_index() != 0) return;
  Floats variance = Floats(job.variance);
  variance.at[line] = job.beta2 * variance.at[line] + (1 - job.beta2) * squares / count;
  Floats(job.squares).at[line] = squares;
}
