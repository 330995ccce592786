#pragma once

#include "compute/devices.h"

// The CUDA back end is a module that is loaded at run time, so that Hearth starts without it.

namespace hearth::cuda {

constexpr const char* module_name = "libhearth-cuda.so";
constexpr const char* entry_name = "hearth_open_cuda";
constexpr const char* count_entry_name = "hearth_count_cuda";
constexpr const char* release_entry_name = "hearth_release_cuda";

/// The caller owns the result. Throws an Error that says why there is no usable GPU. The module
/// must come from the same build as its caller, whose `version` it checks first.
using Entry = Device*(const char* version, const DeviceOptions& options);

/// The number of cards, at least 1, without starting any. Throws as the other entry does.
using CountEntry = int(const char* version);

using ReleaseEntry = void();

}  // namespace hearth::cuda
