#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/pointwise/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// A function or its way back. Memory bounds it.

JOB(ActivateJob);

struct Tangent {
  vec4 value, slope;
};

vec4 sigmoids(vec4 x) {
  return 1 / (1 + exp(min(-x, 80)));
}

Tangent evaluate(vec4 x) {
  switch (job.function) {
    case function_relu:
      return Tangent(max(x, 0), vec4(greaterThan(x, vec4(0))));
    case function_relu_squared:
      return Tangent(max(x, 0) * x, 2 * max(x, 0));
    case function_gelu: {
      const float gain = 1.5957691216057308, cubic = 0.044715;  // (1 + tanh y) / 2 is sigmoid(2 y)
      const vec4 s = sigmoids(gain * (x + cubic * x * x * x));
      return Tangent(x * s, s + x * s * (1 - s) * gain * (1 + 3 * cubic * x * x));
    }
    case function_silu: {
      const vec4 s = sigmoids(x);
      return Tangent(x * s, s + x * s * (1 - s));
    }
    case function_sigmoid: {
      const vec4 s = sigmoids(x);
      return Tangent(s, s * (1 - s));
    }
  }
  return Tangent(x, vec4(1));
}

void main() {
  FOR_QUADS(at, job.extent) {
    const Tangent f = evaluate(load(job.x, at.row, at.column));
    const vec4 partner = exists(job.partner) ? load(job.partner, at.row, at.column) : vec4(1);
    if (exists(job.d_out)) {
      const vec4 d = load(job.d_out, at.row, at.column);
      store(job.to, at.row, at.column, d * f.slope * partner);
      if (exists(job.partner)) store(job.d_partner, at.row, at.column, d * f.value);
    } else {
      store(job.to, at.row, at.column, f.value * partner);
    }
  }
}
