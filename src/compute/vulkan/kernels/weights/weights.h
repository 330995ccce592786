#pragma once

#include "compute/vulkan/context.h"
#include "compute/vulkan/kernels/weights/jobs.h"

// What a kernel that includes weights.glsl needs to be told.

namespace hearth::vulkan {

inline int type_constant(const Weight& weight) {
  return static_cast<int>(weight.type);
}

inline int row_bytes(const Weight& weight) {
  return static_cast<int>(byte_size(weight.type, weight.shape.columns));
}

inline uint64_t matrix_bytes(const Weight& weight) {
  return static_cast<uint64_t>(weight.shape.rows) * row_bytes(weight);
}

/// Gives Context::grids its contents. A recording cannot upload, so this comes before any.
void upload_grids(Context& context);

inline Address grids(const Context& context) {
  return context.grids->address;
}

}  // namespace hearth::vulkan
