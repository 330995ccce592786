#pragma once

#include <memory>

#include "compute/vulkan/runtime/lanes.h"

namespace hearth::vulkan {

/// What kernels may count on beyond the requirements. HEARTH_VULKAN_PORTABLE=1 leaves out the three
/// that have shaders of their own.
struct Abilities {
  int subgroup_size = 0;  // a power of two, from 4 to 128, and the same in every kernel
  int cores = 0;          // multiprocessors or compute units, or a guess
  size_t shared_bytes = 0;
  bool half_arithmetic = false;  // shaders named *.half may run
  bool integer_dots = false;     // and those named *.dot
  /// If not 0, those named *.matrix may run: a subgroup multiplies square float16 matrices of this
  /// side, 8 or 16, into float32.
  int matrix_size = 0;
};

/// A card that has been opened.
class Gpu {
 public:
  explicit Gpu(int number);

  const Card& card;
  const Abilities abilities;
  const Lanes lanes;

  VkDevice device() const { return device_.get(); }
  VkQueue queue(Lane lane) const;
  /// Whether a pipeline can insist on the subgroups of `abilities`.
  bool controls_subgroups() const;
  /// Such as "vulkan (Apple M2, MoltenVK 1.3.0, subgroups of 32)".
  std::string description() const;

 private:
  struct Destroy {
    void operator()(VkDevice device) const { vkDestroyDevice(device, nullptr); }
  };

  VkDevice create_device() const;

  std::unique_ptr<VkDevice_T, Destroy> device_;
};

}  // namespace hearth::vulkan
