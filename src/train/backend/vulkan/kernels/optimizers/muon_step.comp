#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/runtime/reduce.glsl"
#include "train/backend/vulkan/kernels/optimizers/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// Each workgroup finds for itself what restores the norm. The number of launches bounds it.

JOB(MuonStepJob);

const float least_variance = 1e-10;

float restoring_gain() {
  float before = 0, after = 0;
  for (int i = thread_index(); i < max(job.extent.rows, job.extent.columns); i += threads) {
    const float squares = Floats(job.squares).at[i];
    before += squares;
    after += squares / max(Floats(job.variance).at[i], least_variance);
  }
  return sqrt(workgroup_sum(before)) / max(sqrt(workgroup_sum(after)), 1e-10);
}

void main() {
  const float restore = restoring_gain();
  const bool by_row = job.extent.rows >= job.extent.columns;
  FOR_QUADS(at, job.extent) {
    const vec4 variance =
        by_row ? vec4(Floats(job.variance).at[at.row]) : Floats4(job.variance).at[at.column / 4];
    const vec4 y = load(job.direction, at.row, at.column) *
                   inversesqrt(max(variance, least_variance)) * restore;
    vec4 w = load_floats(job.weights, at.row, at.column);
    w -= job.rate * (y + mix(vec4(0), job.decay * w, greaterThanEqual(y * w, vec4(0))));
    store_floats(job.weights, at.row, at.column, w);
    if (exists(job.narrowed)) store(job.narrowed, at.row, at.column, w);
  }
}
