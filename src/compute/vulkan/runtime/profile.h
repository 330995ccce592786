#pragma once

#include <filesystem>

#include "compute/vulkan/runtime/commands.h"

namespace hearth::vulkan {

/// Times kernels by the GPU's own clock, and at its end writes a table to the file that
/// HEARTH_VULKAN_PROFILE names. Commands that run beside each other are timed as one.
class Profile {
 public:
  /// Null unless that variable is set.
  static std::unique_ptr<Profile> open(const Gpu& gpu);

  Profile(const Gpu& gpu, std::filesystem::path file);
  ~Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

  void precede(VkCommandBuffer buffer, const Command& command);
  void end_batch(VkCommandBuffer buffer);
  bool is_full() const;
  /// Once all batches have run.
  void collect();

 private:
  struct Total {
    double seconds = 0;
    int64_t count = 0;
  };

  void stamp(VkCommandBuffer buffer);

  const Gpu& gpu_;
  std::filesystem::path file_;
  Owned<VkQueryPool, vkDestroyQueryPool> queries_;
  std::vector<std::string> labels_;  // of what follows each stamp; empty at the end of a batch
  std::map<std::string, Total> totals_;
};

}  // namespace hearth::vulkan
