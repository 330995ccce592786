#ifndef HEARTH_VULKAN_VIEWS_H
#define HEARTH_VULKAN_VIEWS_H

#include "compute/vulkan/runtime/job.h"

HEARTH_BEGIN_JOBS

struct RowsView {
  Address data;
  int width;
  int stride;
};

struct NormView {
  Address scale;
  Address bias;
  float epsilon;
  int subtract_mean;
};

HEARTH_END_JOBS

#ifndef __cplusplus
Address row_address(RowsView rows, int row) {
  return advance(rows.data, row, 4 * rows.stride);
}

Floats row_of(RowsView rows, int row) {
  return Floats(row_address(rows, row));
}
#endif
#endif
