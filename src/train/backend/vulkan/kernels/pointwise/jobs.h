#ifndef HEARTH_TRAIN_VULKAN_POINTWISE_JOBS_H
#define HEARTH_TRAIN_VULKAN_POINTWISE_JOBS_H

#include "train/backend/vulkan/kernels/views.h"

HEARTH_BEGIN_JOBS

struct NarrowJob {
  Extent extent;
  View x, to;
};

struct AddJob {
  Extent extent;
  View a, b, to;
};

/// The numbers of train::Function.
const int function_relu = 1, function_relu_squared = 2, function_gelu = 3, function_silu = 4,
          function_sigmoid = 5;

/// It goes back if there is a `d_out`, and `to` is then the gradient of `x`.
struct ActivateJob {
  Extent extent;
  View x, partner, to, d_out, d_partner;
  int function;
};

HEARTH_END_JOBS
#endif
