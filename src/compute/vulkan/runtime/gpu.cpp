#include "compute/vulkan/runtime/gpu.h"

#include <algorithm>

#include "base/error.h"
#include "base/system.h"
#include "compute/vulkan/runtime/matrix_extension.h"
#include "compute/vulkan/runtime/requirements.h"
#include "compute/vulkan/runtime/shaders.h"

namespace hearth::vulkan {
namespace {

constexpr uint32_t preferred_subgroup_size = 32;
constexpr int guessed_cores = 32;

bool can_control_subgroups(const Card& card) {
  return card.features.subgroups.subgroupSizeControl == VK_TRUE &&
         card.features.subgroups.computeFullSubgroups == VK_TRUE &&
         (card.subgroups.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
}

Abilities abilities_of(const Card& card) {
  const uint32_t subgroup_size =
      can_control_subgroups(card)
          ? std::clamp(preferred_subgroup_size, card.subgroups.minSubgroupSize,
                       card.subgroups.maxSubgroupSize)
          : card.v11.subgroupSize;
  const int cores = card.is_software() ? 2 : card.cores > 0 ? card.cores : guessed_cores;
  Abilities abilities{static_cast<int>(subgroup_size), cores,
                      card.core.limits.maxComputeSharedMemorySize};
  if (environment("HEARTH_VULKAN_PORTABLE").value_or("0") != "0") return abilities;
  abilities.half_arithmetic = card.features.v12.shaderFloat16 == VK_TRUE;
  // A rasterizer is there to check kernels, so it takes these though it gains nothing.
  abilities.integer_dots = card.features.dots.shaderIntegerDotProduct == VK_TRUE &&
                           (card.fast_integer_dots || card.is_software());
  if (has_matrix_shaders() && abilities.half_arithmetic && can_control_subgroups(card) &&
      card.features.v12.vulkanMemoryModel == VK_TRUE &&
      card.v12.shaderRoundingModeRTEFloat16 == VK_TRUE) {
    abilities.matrix_size = card.matrix_size;
  }
  return abilities;
}

}  // namespace

Gpu::Gpu(int number)
    : card(choose_card(number)),
      abilities(abilities_of(card)),
      lanes(card),
      device_(create_device()) {}

VkQueue Gpu::queue(Lane lane) const {
  VkQueue queue = VK_NULL_HANDLE;
  vkGetDeviceQueue(device(), lane.family, lane.index, &queue);
  return queue;
}

VkDevice Gpu::create_device() const {
  Features features = required_features();
  matrix_extension::Features matrices{.matrices = VK_TRUE};
  const std::vector<VkDeviceQueueCreateInfo> queues = lanes.requests();
  VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                          .queueCreateInfoCount = static_cast<uint32_t>(queues.size()),
                          .pQueueCreateInfos = queues.data(),
                          .pEnabledFeatures = &features.core};
  extend(info, features.v11);
  extend(info, features.v12);

  std::vector<const char*> extensions;
  for (const char* name : {"VK_KHR_portability_subset", VK_EXT_MEMORY_BUDGET_EXTENSION_NAME,
                           VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME}) {
    if (card.has(name)) extensions.push_back(name);
  }
  if (controls_subgroups()) {
    features.subgroups.subgroupSizeControl = features.subgroups.computeFullSubgroups = VK_TRUE;
    extend(info, features.subgroups);
    extensions.push_back(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
  }
  if (lanes.binding) features.core.sparseBinding = features.core.sparseResidencyBuffer = VK_TRUE;
  if (abilities.half_arithmetic) features.v12.shaderFloat16 = VK_TRUE;
  if (abilities.integer_dots) {
    features.dots.shaderIntegerDotProduct = VK_TRUE;
    extend(info, features.dots);
    extensions.push_back(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
  }
  if (abilities.matrix_size > 0) {
    features.v12.vulkanMemoryModel = VK_TRUE;
    features.v12.vulkanMemoryModelDeviceScope = card.features.v12.vulkanMemoryModelDeviceScope;
    extend(info, matrices);
    extensions.push_back(matrix_extension::name);
  }
  info.enabledExtensionCount = static_cast<uint32_t>(extensions.size());
  info.ppEnabledExtensionNames = extensions.data();

  VkDevice device = VK_NULL_HANDLE;
  check(vkCreateDevice(card.handle, &info, nullptr, &device), "starting");
  return device;
}

bool Gpu::controls_subgroups() const {
  return can_control_subgroups(card);
}

std::string Gpu::description() const {
  return fmt::format("vulkan ({}, subgroups of {}{}{})", card.label(), abilities.subgroup_size,
                     abilities.integer_dots ? ", integer dots" : "",
                     abilities.matrix_size > 0 ? ", cooperative matrices" : "");
}

}  // namespace hearth::vulkan
