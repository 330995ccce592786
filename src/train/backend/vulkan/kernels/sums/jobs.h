#ifndef HEARTH_TRAIN_VULKAN_SUMS_JOBS_H
#define HEARTH_TRAIN_VULKAN_SUMS_JOBS_H

#include "train/backend/vulkan/kernels/views.h"

HEARTH_BEGIN_JOBS

struct ColumnSumsJob {
  Address totals;
  View parts;
  int rows, columns;
  int total_bytes;
};

struct WeightedRowsJob {
  Extent extent;  // of the parts
  View weights, x, y, parts;
  int rows, width, part_rows;
};

struct SquaresJob {
  Address parts;
  Extent extent;
  View x;
};

HEARTH_END_JOBS
#endif
