#pragma once

#include "amica/passes/passes.h"

// AMICA's GPU kernels are a module of their own, which no other command loads.

namespace hearth::amica {

constexpr const char* gpu_module_name = "libhearth-cuda-amica.so";
constexpr const char* gpu_entry_name = "hearth_open_cuda_amica";

/// The caller owns the result. Throws an Error that says why no GPU can take this problem.
using GpuEntry = Passes*(const char* version, const Layout& layout, const DeviceOptions& options);

}  // namespace hearth::amica
