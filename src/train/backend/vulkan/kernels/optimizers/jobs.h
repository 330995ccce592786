#ifndef HEARTH_TRAIN_VULKAN_OPTIMIZERS_JOBS_H
#define HEARTH_TRAIN_VULKAN_OPTIMIZERS_JOBS_H

#include "train/backend/vulkan/kernels/views.h"

HEARTH_BEGIN_JOBS

struct AdamJob {
  Extent extent;
  View weights, narrowed, gradient, mean, variance;
  float gradient_scale, rate, decay, beta1, beta2, epsilon, correction1, correction2;
};

/// The first launch, with no `to`, updates the momentum and leaves each workgroup's sum of squares
/// in `parts`. The second has the same workgroups.
struct MuonDirectionJob {
  Address parts;
  Extent extent;
  View gradient, momentum, to;
  float gradient_scale, mu;
};

/// A line is a row, or a column of a wide matrix.
struct MuonStepJob {
  Address variance, squares;  // of each line
  Extent extent;
  View weights, narrowed, direction;
  float rate, decay, beta2;
};

HEARTH_END_JOBS
#endif
