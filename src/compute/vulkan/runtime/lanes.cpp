#include "compute/vulkan/runtime/lanes.h"

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "base/error.h"

namespace hearth::vulkan {
namespace {

using Families = std::span<const VkQueueFamilyProperties>;

std::optional<Lane> find_lane(Families families, VkQueueFlags wanted, VkQueueFlags unwanted = 0) {
  for (uint32_t i = 0; i < families.size(); ++i) {
    if ((families[i].queueFlags & (wanted | unwanted)) == wanted) return Lane{i};
  }
  return std::nullopt;
}

}  // namespace

Lanes::Lanes(const Card& card) {
  const auto families = enumerate<VkQueueFamilyProperties>(
      [&](auto... list) { vkGetPhysicalDeviceQueueFamilyProperties(card.handle, list...); });
  // One that cannot draw takes turns with the desktop, rather than holding it up.
  std::optional<Lane> found = find_lane(families, VK_QUEUE_COMPUTE_BIT, VK_QUEUE_GRAPHICS_BIT);
  if (!found) found = find_lane(families, VK_QUEUE_COMPUTE_BIT);
  if (!found)
    fail("the Vulkan device ({}) has no queue that computes; use --device cpu", card.label());
  computing = copying = *found;

  // Only a cache of experts needs the others, and it needs both.
  if (card.features.core.sparseBinding == VK_FALSE ||
      card.features.core.sparseResidencyBuffer == VK_FALSE) {
    return;
  }
  // One that does nothing else is an engine of its own.
  constexpr VkQueueFlags plain = VK_QUEUE_TRANSFER_BIT | VK_QUEUE_SPARSE_BINDING_BIT;
  const Lane second{computing.family, families[computing.family].queueCount > 1 ? 1U : 0U};
  copying = find_lane(families, VK_QUEUE_TRANSFER_BIT, ~plain).value_or(second);
  const bool binds = (families[computing.family].queueFlags & VK_QUEUE_SPARSE_BINDING_BIT) != 0;
  binding = binds ? computing : find_lane(families, VK_QUEUE_SPARSE_BINDING_BIT);
}

std::vector<VkDeviceQueueCreateInfo> Lanes::requests() const {
  static constexpr std::array priorities{1.0F, 1.0F};
  std::map<uint32_t, uint32_t> counts;
  for (const Lane lane : {computing, copying, binding.value_or(computing)})
    counts[lane.family] = std::max(counts[lane.family], lane.index + 1);
  std::vector<VkDeviceQueueCreateInfo> queues;
  for (const auto& [family, count] : counts) {
    queues.push_back({.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                      .queueFamilyIndex = family,
                      .queueCount = count,
                      .pQueuePriorities = priorities.data()});
  }
  return queues;
}

}  // namespace hearth::vulkan
