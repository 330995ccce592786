#ifndef HEARTH_TRAIN_VULKAN_HALVES_JOBS_H
#define HEARTH_TRAIN_VULKAN_HALVES_JOBS_H

#include "train/backend/vulkan/kernels/views.h"

HEARTH_BEGIN_JOBS

/// The workgroups that measure a matrix.
const int magnitude_parts = 512;

struct MagnitudeJob {
  Address parts;
  View x;
  int rows, columns;
};

struct ScalesJob {
  Address parts, scales;
  int groups;
};

HEARTH_END_JOBS
#endif
