#ifndef HEARTH_TRAIN_VULKAN_PRODUCT_RESULT_GLSL
#define HEARTH_TRAIN_VULKAN_PRODUCT_RESULT_GLSL

// The end of every product. The includer has a job with a result.

#include "train/backend/vulkan/kernels/edges.glsl"

layout(constant_id = 6) const int result_bytes = 4;

Block layer_of(View stack, int layer) {
  return block_of(stack, ivec2(layer * job.result.rows, 0), job.result.rows, job.result.columns,
                  result_bytes);
}

vec4 load_extra(int layer, int row, int column) {
  if (!exists(job.result.extra)) return vec4(0);
  return load_within(layer_of(job.result.extra, layer), row, column, result_bytes);
}

void finish(int layer, int row, int column, vec4 sums, vec4 extra) {
  vec4 quad = job.result.alpha * sums + job.result.beta * extra;
  if (job.result.finish == finish_relu_squared) quad = max(sums, 0) * sums;
  if (job.result.finish == finish_relu_squared_backward) quad = 2 * sqrt(extra) * sums;
  store_within(layer_of(job.result.to, layer), row, column, result_bytes, quad);
}

#endif
