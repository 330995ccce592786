#include "compute/vulkan/runtime/requirements.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/error.h"
#include "base/strings.h"

namespace hearth::vulkan {
namespace {

constexpr VkSubgroupFeatureFlags subgroup_operations =
    VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_VOTE_BIT |
    VK_SUBGROUP_FEATURE_ARITHMETIC_BIT | VK_SUBGROUP_FEATURE_BALLOT_BIT |
    VK_SUBGROUP_FEATURE_SHUFFLE_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT;

auto required_of(Features& features) {
  return std::to_array<std::pair<const char*, VkBool32*>>(
      {{"shaderInt16", &features.core.shaderInt16},
       {"shaderInt64", &features.core.shaderInt64},
       {"storageBuffer16BitAccess", &features.v11.storageBuffer16BitAccess},
       {"storageBuffer8BitAccess", &features.v12.storageBuffer8BitAccess},
       {"shaderInt8", &features.v12.shaderInt8},
       {"scalarBlockLayout", &features.v12.scalarBlockLayout},
       {"timelineSemaphore", &features.v12.timelineSemaphore},
       {"bufferDeviceAddress", &features.v12.bufferDeviceAddress}});
}

std::vector<std::string> what_it_lacks(const Card& card) {
  if (card.core.apiVersion < VK_API_VERSION_1_2) return {"Vulkan 1.2"};
  std::vector<std::string> lacks;
  Features features = card.features;
  for (const auto& [name, has] : required_of(features)) {
    if (*has == VK_FALSE) lacks.emplace_back(name);
  }
  if ((card.v11.subgroupSupportedOperations & subgroup_operations) != subgroup_operations ||
      card.v11.subgroupSize < 4) {
    lacks.emplace_back("subgroup arithmetic, ballots and shuffles");
  }
  const VkPhysicalDeviceLimits& limits = card.core.limits;
  if (limits.maxComputeSharedMemorySize < portable_shared_bytes)
    lacks.push_back(fmt::format("{} KiB of shared memory", portable_shared_bytes >> 10));
  if (limits.maxComputeWorkGroupInvocations < portable_threads)
    lacks.push_back(fmt::format("workgroups of {} threads", portable_threads));
  return lacks;
}

}  // namespace

Features required_features() {
  Features features;
  for (const auto& [name, has] : required_of(features)) *has = VK_TRUE;
  return features;
}

void require_features(const Card& card) {
  const std::vector<std::string> lacks = what_it_lacks(card);
  if (lacks.empty()) return;
  fail("the Vulkan device ({}) lacks {}; update its driver, or use --device cpu", card.label(),
       join(lacks, ", "));
}

size_t count_for_auto(std::span<const Card> cards) {
  constexpr uint32_t nvidia = 0x10DE;
  if (cards[0].is_software()) fail("Vulkan finds no GPU, only a software rasterizer");
  // Even an empty one counts, since that hides every card.
  if (std::getenv("CUDA_VISIBLE_DEVICES") == nullptr) return cards.size();
  const auto hidden =
      std::ranges::find(cards, nvidia, [](const Card& card) { return card.core.vendorID; });
  if (hidden == cards.begin())
    fail("Vulkan would ignore CUDA_VISIBLE_DEVICES; unset it, or ask for --device vulkan");
  return hidden - cards.begin();
}

void fail_without_driver() {
  fail(
      "Vulkan finds no device; install the GPU's Vulkan driver (mesa-vulkan-drivers for AMD and "
      "Intel, molten-vk on macOS), and check it with `vulkaninfo --summary`");
}

}  // namespace hearth::vulkan
