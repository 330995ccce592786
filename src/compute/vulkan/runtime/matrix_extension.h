#pragma once

#include <vulkan/vulkan_core.h>

// VK_KHR_cooperative_matrix, as the Vulkan specification lays it out. Debian 12's headers are older
// than it, and this way only the shader compiler has to be recent.

namespace hearth::vulkan::matrix_extension {

constexpr const char* name = "VK_KHR_cooperative_matrix";
constexpr uint32_t float16 = 0, float32 = 1;
constexpr uint32_t subgroup_scope = 3;

struct Features {
  uint32_t sType = 1000506000;
  void* pNext = nullptr;
  VkBool32 matrices = VK_FALSE;
  VkBool32 robust_access = VK_FALSE;
};

struct Shape {
  uint32_t sType = 1000506001;
  void* pNext = nullptr;
  uint32_t m = 0, n = 0, k = 0;
  uint32_t a_type = 0, b_type = 0, c_type = 0, result_type = 0;
  VkBool32 saturates = VK_FALSE;
  uint32_t scope = 0;
};

constexpr const char* list_shapes_name = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR";
using ListShapes = VkResult(VkPhysicalDevice, uint32_t*, Shape*);

}  // namespace hearth::vulkan::matrix_extension
