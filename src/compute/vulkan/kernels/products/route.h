#ifndef HEARTH_VULKAN_PRODUCTS_ROUTE_H
#define HEARTH_VULKAN_PRODUCTS_ROUTE_H

#include "compute/vulkan/kernels/views.h"

HEARTH_BEGIN_JOBS

struct RouteJob {
  RowsView logits;  // each row is followed by the shared expert's
  Address bias, expert_scales;
  Address experts, weights, shared_weights;
  float scale;
  int renormalize;
  int used;
};

HEARTH_END_JOBS
#endif
