#ifndef HEARTH_VULKAN_PRODUCTS_OUTPUT_H
#define HEARTH_VULKAN_PRODUCTS_OUTPUT_H

#include "compute/vulkan/kernels/views.h"

HEARTH_BEGIN_JOBS

/// What becomes of a product's sums, in 48 bytes. See ProductOutput.
struct OutputView {
  RowsView to;
  Address bias;
  /// The gate's bias if `times_stride` is negative, and else the rows that multiply the result.
  /// No operation has both.
  Address extra;
  int times_stride;
  float soft_cap;
  int activation;
  int accumulate;
};

HEARTH_END_JOBS
#endif
