#ifndef HEARTH_VULKAN_DECODING_JOBS_H
#define HEARTH_VULKAN_DECODING_JOBS_H

#include "compute/vulkan/kernels/products/output.h"

HEARTH_BEGIN_JOBS

/// The weight rows that a thread reads at once, a gate's included.
const int float_streams = 4;
const int byte_streams = 2;
const int largest_team = 32;

/// One output of a product. The input's rows are aligned to 16 bytes, and any norm is an RMS norm.
struct DotsJob {
  RowsView from;
  OutputView to;
  Address norm_scale;
  Address weight, gate, grids;
  Address experts, table;  // see Picks
  float epsilon;
  int rows;  // of the output
  int per_input_row;
  int team;  // the lanes that share a weight row, in byte_dots
};

HEARTH_END_JOBS
#endif
