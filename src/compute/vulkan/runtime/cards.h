#pragma once

#include <set>
#include <string>
#include <vector>

#include "compute/vulkan/runtime/calls.h"

// Vulkan's devices, before one is opened.

namespace hearth::vulkan {

/// Features, as a device reports them and as it is asked for them.
struct Features {
  VkPhysicalDeviceFeatures core{};
  VkPhysicalDeviceVulkan11Features v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeatures subgroups{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dots{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
};

/// What a driver says of one of its devices.
struct Card {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  VkPhysicalDeviceProperties core{};
  VkPhysicalDeviceVulkan11Properties v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlProperties subgroups{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  VkPhysicalDeviceMemoryProperties memory{};
  Features features;
  std::set<std::string, std::less<>> extensions;
  bool fast_integer_dots = false;
  int matrix_size = 0;  // see Abilities
  int cores = 0;        // 0 if the driver does not tell
  uint64_t largest_buffer = 0;
  size_t import_alignment = 0;  // of main memory that it uses in place; 0 if it cannot

  bool has(std::string_view extension) const { return extensions.contains(extension); }
  bool is_software() const { return core.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }
  bool shares_main_memory() const {
    return is_software() || core.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  }
  /// Whether it is built on another interface, as MoltenVK is on Metal, and may lack parts of
  /// Vulkan.
  bool is_partial() const { return has("VK_KHR_portability_subset"); }
  /// Such as "AMD Radeon RX 7900 XTX, radv Mesa 24.2.8".
  std::string label() const;
};

/// At least one, and the same for the life of the process. Discrete GPUs come first, the one with
/// the most memory before the others, then integrated ones, and software rasterizers last.
const std::vector<Card>& all_cards();

/// The card of that number, or an Error that says why it cannot serve.
const Card& choose_card(int number);

}  // namespace hearth::vulkan
