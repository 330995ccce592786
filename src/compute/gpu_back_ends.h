#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace hearth {

/// All that the program knows of a GPU back end before it has loaded one of its modules.
struct GpuBackEnd {
  std::string_view name;   // in --device, and in the names of its modules and their entries
  std::string_view title;  // in messages
  std::string_view needs_to_build;
  /// The start of the name of a system's library that its modules link to, and what to say if that
  /// does not load.
  std::string_view library, without_library;
  bool has_float64 = false;
  bool may_be_imitated = false;  // by software, which its entry `count` refuses to "auto"
  bool keeps_memory = false;     // for a card that is closed, until its entry `release` is called
};

/// In the order in which "auto" tries them.
inline constexpr std::array gpu_back_ends{
    GpuBackEnd{.name = "cuda",
               .title = "CUDA",
               .needs_to_build = "NVIDIA's CUDA toolkit 12 or later",
               .has_float64 = true,
               .keeps_memory = true},
    GpuBackEnd{
        .name = "vulkan",
        .title = "Vulkan",
        .needs_to_build = "glslc and Vulkan's headers",
        .library = "libvulkan.",
        .without_library =
            "Vulkan's loader is missing or damaged; install libvulkan1, or vulkan-loader on macOS",
        .may_be_imitated = true},
};

/// Null for any other name, such as "cpu" or "auto".
inline const GpuBackEnd* find_gpu_back_end(std::string_view name) {
  const auto found = std::ranges::find(gpu_back_ends, name, &GpuBackEnd::name);
  return found == gpu_back_ends.end() ? nullptr : &*found;
}

}  // namespace hearth
