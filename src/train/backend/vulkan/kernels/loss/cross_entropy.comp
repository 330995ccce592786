#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/runtime/reduce.glsl"
#include "train/backend/vulkan/kernels/loss/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// The soft cap, the loss and its gradient, in place. A workgroup goes through a row twice, the
// second time from cache. Memory and the exponentials bound it about equally.

JOB(LossJob);

const float far_below = -1e30;

vec4 capped_logits(int row, int column) {
  vec4 z = load(job.logits, row, column);
  if (job.soft_cap > 0) {
    [[unroll]] for (int i = 0; i < 4; ++i)
      z[i] = job.soft_cap * safe_tanh(z[i] / job.soft_cap);
  }
  return mix(vec4(far_below), z, lessThan(column + ivec4(0, 1, 2, 3), ivec4(job.width)));
}

void main() {
  const int row = flat_group();
  if (row >= job.rows) return;
  const int target = Ints(job.targets).at[row];
  float largest = far_below, sum = 0, at_target = 0;
  for (int column = 4 * thread_index(); column < job.width; column += 4 * threads) {
    const vec4 z = capped_logits(row, column);
    const float before = largest;
    largest = max(largest, max(max(z.x, z.y), max(z.z, z.w)));
    sum = sum * exp(before - largest) + dot(exp(z - largest), vec4(1));
    if (column == (target & ~3)) at_target = z[target & 3];
  }
  const float top = workgroup_max(largest);
  const float log_sum = top + log(workgroup_sum(sum * exp(largest - top)));
  if (thread_index() == max(target, 0) / 4 % threads)
    Floats(job.losses).at[row] = target < 0 ? 0 : log_sum - at_target;
  if (job.scale == 0) return;

  for (int column = 4 * thread_index(); column < job.width; column += 4 * threads) {
    const vec4 z = capped_logits(row, column);
    const vec4 squashed = job.soft_cap > 0 ? max(z / job.soft_cap, -1) : vec4(0);
    const vec4 wanted = vec4(equal(column + ivec4(0, 1, 2, 3), ivec4(target)));
    const vec4 d = job.scale * (1 - squashed * squashed) * (exp(z - log_sum) - wanted);
    store(job.logits, row, column, target < 0 ? vec4(0) : d);
  }
}
