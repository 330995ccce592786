#ifndef HEARTH_TRAIN_VULKAN_LOSS_JOBS_H
#define HEARTH_TRAIN_VULKAN_LOSS_JOBS_H

#include "train/backend/vulkan/kernels/views.h"

HEARTH_BEGIN_JOBS

struct LossJob {
  Address targets, losses;
  View logits;
  int rows, width;
  float soft_cap, scale;
};

HEARTH_END_JOBS
#endif
