#pragma once

#include "base/thread_pool.h"
#include "compute/cpu/kernel_table.h"
#include "compute/device.h"

namespace hearth::cpu {

/// The best of several tries, on all of the pool's threads.
HardwareLimits measure_limits(const Kernels& kernels, ThreadPool& pool);
/// One of those limits alone.
double multiply_adds(const Kernels& kernels, ThreadPool& pool, Form form);

}  // namespace hearth::cpu
