#pragma once

#include "compute/devices.h"

// The Vulkan back end is a module that is loaded at run time, so that Hearth starts without it.

namespace hearth::vulkan {

constexpr const char* module_name = "libhearth-vulkan.so";
constexpr const char* entry_name = "hearth_open_vulkan";

}  // namespace hearth::vulkan
