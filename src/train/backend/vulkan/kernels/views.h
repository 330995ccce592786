#ifndef HEARTH_TRAIN_VULKAN_VIEWS_H
#define HEARTH_TRAIN_VULKAN_VIEWS_H

#include "compute/vulkan/runtime/job.h"

HEARTH_BEGIN_JOBS

/// Where a matrix lies. The address is in two words, so that a job has room for many of these.
struct View {
  uint low, high;
  int stride;  // in items
};

/// The items that a pass goes over, four at a time. A workgroup takes `group_rows` whole rows.
struct Extent {
  int rows, columns, group_rows;
};

HEARTH_END_JOBS
#endif
