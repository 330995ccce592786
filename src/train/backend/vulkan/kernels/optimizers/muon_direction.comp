#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/runtime/reduce.glsl"
#include "train/backend/vulkan/kernels/optimizers/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// The number of launches bounds it.

JOB(MuonDirectionJob);

vec4 moving_mean(vec4 old, Walk at) {
  const vec4 g = job.gradient_scale * load_floats(job.gradient, at.row, at.column);
  return job.mu * old + (1 - job.mu) * g;
}

void update_momentum() {
  float squares = 0;
  FOR_QUADS(at, job.extent) {
    const vec4 momentum = moving_mean(load_floats(job.momentum, at.row, at.column), at);
    const vec4 x = moving_mean(momentum, at);
    store_floats(job.momentum, at.row, at.column, momentum);
    squares += dot(x, x);
  }
  squares = workgroup_sum(squares);
  if (thread_index() == 0) Floats(job.parts).at[flat_group()] = squares;
}

void give_direction() {
  float squares = 0;
  for (int i = thread_index(); i < int(gl_NumWorkGroups.x); i += threads)
    squares += Floats(job.parts).at[i];
  const float gain = 1 / (1.02 * sqrt(workgroup_sum(squares)) + 1e-6);
  FOR_QUADS(at, job.extent) {
    const vec4 x = moving_mean(load_floats(job.momentum, at.row, at.column), at);
    store(job.to, at.row, at.column, gain * x);
  }
}

void main() {
  if (exists(job.to)) {
    give_direction();
  } else {
    update_momentum();
  }
}
