#pragma once

#include "train/backend/backend.h"

// Training's GPU kernels are a module of their own, which no other command loads.

namespace hearth::train {

constexpr const char* gpu_module_name = "libhearth-cuda-train.so";
constexpr const char* gpu_entry_name = "hearth_open_cuda_training";

/// The caller owns the result. Throws an Error that says why there is no usable GPU.
using GpuEntry = Backend*(const char* version, const DeviceOptions& options);

}  // namespace hearth::train
