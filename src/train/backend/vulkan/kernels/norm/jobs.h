#ifndef HEARTH_TRAIN_VULKAN_NORM_JOBS_H
#define HEARTH_TRAIN_VULKAN_NORM_JOBS_H

#include "train/backend/vulkan/kernels/views.h"

HEARTH_BEGIN_JOBS

struct NormInputs {
  Address x_weight, other_weight, gain;
  View x, other;
  int rows, width;
};

struct NormJob {
  NormInputs inputs;
  View to, blended;
  float epsilon;
};

/// It leaves four figures for each row: its parts of the gradients of the blend's two weights, and
/// the factors by which `x` and `other` reach the gain.
struct NormBackwardJob {
  NormInputs inputs;
  Address figures;
  View d_out, d_input, d_x, d_other;
  float epsilon;
  int adds_to_other;
};

HEARTH_END_JOBS
#endif
