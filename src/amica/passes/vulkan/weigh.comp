#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "amica/passes/vulkan/compensated.glsl"
#include "amica/passes/vulkan/jobs.h"

// A workgroup a span. It finds one model's share of each sample and the sum of those, and with the
// first model the likelihood under all of them together.

JOB(WeighJob);

shared vec2 weights[sample_threads], likelihoods[sample_threads];

/// A sample's log-likelihood under a model, and the model's offset. They are never added in plain
/// float32, which would round the offset the same way for most samples.
vec2 under(int model, int t) {
  return vec2(Floats(job.likelihoods).at[model * job.samples + t], Floats(job.offsets).at[model]);
}

float log_ratio(vec2 one, vec2 other) {
  precise float ratio = (one.x - other.x) + (one.y - other.y);
  return ratio;
}

/// Returns this model's share.
float take_sample(int t, inout vec2 likelihood) {
  vec2 best = under(0, t);
  float own = 1;
  if (job.models > 1) {
    for (int h = 1; h < job.models; ++h) {
      if (log_ratio(under(h, t), best) > 0) best = under(h, t);
    }
    float sum = 0;
    for (int h = 0; h < job.models; ++h) sum += exp2(log_ratio(under(h, t), best));
    own = exp2(log_ratio(under(job.model, t), best)) / sum;
    likelihood = plus(likelihood, log2(sum));
  }
  likelihood = plus(plus(likelihood, best.x), best.y);
  return own;
}

void main() {
  const int span = int(gl_WorkGroupID.x), thread = thread_index();
  vec2 weight = vec2(0), likelihood = vec2(0);
  for (int t = span * span_samples + thread; t < (span + 1) * span_samples; t += threads) {
    float share = 0;
    if (Floats(job.kept).at[t] != 0) share = take_sample(t, likelihood);
    Floats(job.weights).at[t] = share;
    weight = plus(weight, share);
  }

  weights[thread] = weight;
  likelihoods[thread] = job.model == 0 ? likelihood : vec2(0);
  for (int distance = threads / 2; distance > 0; distance /= 2) {
    barrier();
    if (thread < distance) {
      weights[thread] = plus(weights[thread], weights[thread + distance]);
      likelihoods[thread] = plus(likelihoods[thread], likelihoods[thread + distance]);
    }
  }
  if (thread != 0) return;
  Floats4(advance(job.totals, span, 4 * job.part_size)).at[0] =
      vec4(weights[0].x, likelihoods[0].x, weights[0].y, likelihoods[0].y);
}
