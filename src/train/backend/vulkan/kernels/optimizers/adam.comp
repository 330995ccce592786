#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/optimizers/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// Memory bounds it.

JOB(AdamJob);

void main() {
  FOR_QUADS(at, job.extent) {
    const vec4 g = job.gradient_scale * load_floats(job.gradient, at.row, at.column);
    const vec4 mean = job.beta1 * load_floats(job.mean, at.row, at.column) + (1 - job.beta1) * g;
    const vec4 variance =
        job.beta2 * load_floats(job.variance, at.row, at.column) + (1 - job.beta2) * g * g;
    const vec4 change = mean / job.correction1 / (sqrt(variance / job.correction2) + job.epsilon);
    vec4 w = load_floats(job.weights, at.row, at.column);
    w -= job.rate * (change + job.decay * w);
    store_floats(job.mean, at.row, at.column, mean);
    store_floats(job.variance, at.row, at.column, variance);
    store_floats(job.weights, at.row, at.column, w);
    if (exists(job.narrowed)) store(job.narrowed, at.row, at.column, w);
  }
}
