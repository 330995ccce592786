#ifndef HEARTH_TRAIN_VULKAN_PRODUCT_OPERANDS_GLSL
#define HEARTH_TRAIN_VULKAN_PRODUCT_OPERANDS_GLSL

// What a workgroup multiplies. The includer has a ProductJob.

#include "train/backend/vulkan/kernels/edges.glsl"

int first_step() {
  return int(gl_WorkGroupID.z) % job.parts * job.part_depth;
}

int step_count() {
  return min(job.part_depth, job.depth - first_step());
}

/// This workgroup's steps of the sum, for the lines from `first` on, as they lie in memory.
Block operand(View stack, bool transposed, int lines, int first) {
  const int layer = int(gl_WorkGroupID.z) / job.parts;
  if (transposed) {
    return block_of(stack, ivec2(layer * job.depth + first_step(), first), step_count(),
                    lines - first, activation_bytes);
  }
  return block_of(stack, ivec2(layer * lines + first, first_step()), lines - first, step_count(),
                  activation_bytes);
}

#endif
