#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compute/cpu/kernel_table.h"

namespace hearth::cpu {

/// Every set of kernels that this build has and this processor can run, the preferred one first.
std::vector<Kernels> runnable_kernels();

/// The preferred set, or the one named, which runs or fails.
Kernels choose_kernels(const std::optional<std::string>& forced);

}  // namespace hearth::cpu
