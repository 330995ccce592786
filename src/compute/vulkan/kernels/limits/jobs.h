#ifndef HEARTH_VULKAN_LIMITS_JOBS_H
#define HEARTH_VULKAN_LIMITS_JOBS_H

#include "compute/vulkan/runtime/job.h"

HEARTH_BEGIN_JOBS

/// How many loads, or sums, a thread or a subgroup has under way at once.
const int limit_chains = 8;

struct LimitJob {
  Address memory;
  int rounds;
};

HEARTH_END_JOBS
#endif
