#include <dlfcn.h>
#include <vulkan/vulkan_core.h>

#include <cstdlib>
#include <string_view>

// Preloaded into the program, this makes a working Vulkan device behave as HEARTH_TEST_FAULT says.

namespace {

bool has_dispatched = false;

bool has_fault(std::string_view name) {
  const char* fault = std::getenv("HEARTH_TEST_FAULT");
  return fault != nullptr && fault == name;
}

}  // namespace

#define REAL(function) reinterpret_cast<PFN_##function>(dlsym(RTLD_NEXT, #function))
#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

void vkGetPhysicalDeviceProperties(VkPhysicalDevice card, VkPhysicalDeviceProperties* properties) {
  REAL(vkGetPhysicalDeviceProperties)(card, properties);
  if (has_fault("rasterizer")) properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_CPU;
  if (has_fault("amd") || has_fault("nvidia")) {
    properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    properties->vendorID = has_fault("amd") ? 0x1002 : 0x10DE;
  }
  if (has_fault("old")) properties->apiVersion = VK_API_VERSION_1_1;
}

void vkGetPhysicalDeviceFeatures2(VkPhysicalDevice card, VkPhysicalDeviceFeatures2* features) {
  REAL(vkGetPhysicalDeviceFeatures2)(card, features);
  if (has_fault("no int64")) features->features.shaderInt64 = VK_FALSE;
}

VkResult vkAllocateMemory(VkDevice device, const VkMemoryAllocateInfo* info,
                          const VkAllocationCallbacks* callbacks, VkDeviceMemory* memory) {
  if (has_fault("full")) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  return REAL(vkAllocateMemory)(device, info, callbacks, memory);
}

void vkCmdDispatch(VkCommandBuffer buffer, uint32_t x, uint32_t y, uint32_t z) {
  has_dispatched = true;
  if (!has_fault("idle")) REAL(vkCmdDispatch)(buffer, x, y, z);
}

VkResult vkQueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo* batches, VkFence fence) {
  if (has_fault("lost") && has_dispatched) return VK_ERROR_DEVICE_LOST;
  return REAL(vkQueueSubmit)(queue, count, batches, fence);
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility pop
