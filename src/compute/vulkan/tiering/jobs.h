#ifndef HEARTH_VULKAN_TIERING_JOBS_H
#define HEARTH_VULKAN_TIERING_JOBS_H

#include "compute/vulkan/kernels/views.h"

HEARTH_BEGIN_JOBS

struct ParcelCopy {
  Address from, to;
  int words;
  int padding;
};

struct SendJob {
  ParcelCopy parcels[4];
};

struct ReceiveJob {
  RowsView rows, to;
  Address count, row_numbers;
  Address awaited;  // or else the count again, since lavapipe may load from a null address unasked
};

struct FetchStack {
  Address from, to;
  uint stride, size;  // between experts, and of a matrix. Both count 16 bytes as one
};

struct FetchJob {
  FetchStack stacks[3];
  Address picks, table, quotas, victims, completed, left;
  int count;
  int victim_count;
};

HEARTH_END_JOBS
#endif
