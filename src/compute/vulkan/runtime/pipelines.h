#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "compute/vulkan/runtime/gpu.h"

namespace hearth::vulkan {

/// A shader with its constants, which the driver compiles when it is first launched. That takes up
/// to a second, so a constant is for what the compiler gains from, and has few values.
struct Kernel {
  std::string_view shader;  // a literal: its file's name without ".comp"
  int threads;              // in a workgroup: a multiple of the subgroup size
  /// Those with the ids from 2 on. A bool is 0 or 1.
  std::vector<int> constants;

  bool operator<(const Kernel& other) const;
};

class Pipelines {
 public:
  struct Compiled {
    Owned<VkPipeline, vkDestroyPipeline> pipeline;
    std::string label;  // such as "dots<256: 12, 1>"
  };

  explicit Pipelines(const Gpu& gpu);

  /// All share it: one job, as push constants.
  VkPipelineLayout layout() const { return layout_.get(); }
  const Compiled& get(const Kernel& kernel);

 private:
  Compiled compile(const Kernel& kernel) const;

  const Gpu& gpu_;
  Owned<VkPipelineLayout, vkDestroyPipelineLayout> layout_;
  std::map<Kernel, Compiled> compiled_;
};

}  // namespace hearth::vulkan
