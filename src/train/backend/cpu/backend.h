#pragma once

#include <optional>

#include "compute/cpu/kernel_table.h"
#include "train/backend/backend.h"
#include "train/backend/cpu/kernel_table.h"

namespace hearth::train {

/// `instruction_set` is a name as HEARTH_ISA takes it. No result depends on the number of threads.
std::unique_ptr<Backend> make_cpu_backend(const std::optional<std::string>& instruction_set,
                                          Precision precision, int threads);
/// With kernels from outside this build's own. `chosen` gives the name and the peak.
std::unique_ptr<Backend> make_cpu_backend(const cpu::Kernels& chosen, const CpuKernels& kernels,
                                          Precision precision, int threads);

}  // namespace hearth::train
