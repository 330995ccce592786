#include "compute/vulkan/runtime/cards.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "compute/vulkan/runtime/matrix_extension.h"
#include "compute/vulkan/runtime/requirements.h"

namespace hearth::vulkan {
namespace {

template <class Call>
std::set<std::string, std::less<>> extension_names(Call list) {
  std::set<std::string, std::less<>> names;
  for (const auto& extension : enumerate<VkExtensionProperties>(list))
    names.emplace(extension.extensionName);
  return names;
}

VkInstance create_instance() {
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pApplicationName = "hearth",
                                      .apiVersion = VK_API_VERSION_1_2};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};
  // Without this, the loader hides MoltenVK.
  const char* portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
  const auto offered = extension_names(
      [](auto... list) { vkEnumerateInstanceExtensionProperties(nullptr, list...); });
  if (offered.contains(portability)) {
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    info.enabledExtensionCount = 1;
    info.ppEnabledExtensionNames = &portability;
  }
  VkInstance instance = VK_NULL_HANDLE;
  const VkResult result = vkCreateInstance(&info, nullptr, &instance);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER) fail_without_driver();
  check(result, "starting Vulkan");
  return instance;
}

void read_properties(Card& card) {
  VkPhysicalDeviceShaderIntegerDotProductProperties dots{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES};
  VkPhysicalDeviceExternalMemoryHostPropertiesEXT imports{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCoreProperties2AMD amd{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
  VkPhysicalDeviceMaintenance4Properties buffers{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES};
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  extend(all, card.v11);
  extend(all, card.v12);
  if (card.has(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) extend(all, card.subgroups);
  if (card.has(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) extend(all, dots);
  if (card.has(VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME)) extend(all, imports);
  if (card.has(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) extend(all, nvidia);
  if (card.has(VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME)) extend(all, amd);
  if (card.has(VK_KHR_MAINTENANCE_4_EXTENSION_NAME)) extend(all, buffers);
  vkGetPhysicalDeviceProperties2(card.handle, &all);
  card.largest_buffer =
      buffers.maxBufferSize > 0 ? buffers.maxBufferSize : card.v11.maxMemoryAllocationSize;
  card.fast_integer_dots = dots.integerDotProduct4x8BitPackedSignedAccelerated == VK_TRUE;
  card.import_alignment = imports.minImportedHostPointerAlignment;
  card.cores = static_cast<int>(std::max(nvidia.shaderSMCount, amd.activeComputeUnitCount));
}

void read_features(Card& card) {
  Features& features = card.features;
  VkPhysicalDeviceFeatures2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  extend(all, features.v11);
  extend(all, features.v12);
  if (card.has(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) extend(all, features.subgroups);
  if (card.has(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) extend(all, features.dots);
  vkGetPhysicalDeviceFeatures2(card.handle, &all);
  features.core = all.features;
}

int find_matrix_size(VkInstance instance, const Card& card) {
  namespace extension = matrix_extension;
  if (!card.has(extension::name)) return 0;
  // A driver may list the extension and its shapes, and still lack the feature.
  extension::Features features;
  VkPhysicalDeviceFeatures2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &features};
  vkGetPhysicalDeviceFeatures2(card.handle, &all);
  if (features.matrices == VK_FALSE) return 0;
  auto* list = reinterpret_cast<extension::ListShapes*>(
      vkGetInstanceProcAddr(instance, extension::list_shapes_name));
  if (list == nullptr) return 0;
  const auto shapes =
      enumerate<extension::Shape>([&](auto... all_shapes) { list(card.handle, all_shapes...); });
  const auto has_sums = [&](uint32_t side, auto type) {
    return std::ranges::any_of(shapes, [&](const extension::Shape& shape) {
      return shape.m == side && shape.n == side && shape.k == side &&
             shape.a_type == extension::float16 && shape.b_type == extension::float16 &&
             shape.c_type == type && shape.result_type == type &&
             shape.scope == extension::subgroup_scope;
    });
  };
  // Sums are taken in float32, but attention converts them to float16 ones to store them.
  for (const int side : {16, 8}) {
    if (has_sums(side, extension::float32) && has_sums(side, extension::float16)) return side;
  }
  return 0;
}

Card describe(VkInstance instance, VkPhysicalDevice handle) {
  Card card{handle};
  vkGetPhysicalDeviceProperties(handle, &card.core);
  vkGetPhysicalDeviceMemoryProperties(handle, &card.memory);
  if (card.core.apiVersion < VK_API_VERSION_1_2) return card;
  card.extensions = extension_names(
      [&](auto... list) { vkEnumerateDeviceExtensionProperties(handle, nullptr, list...); });
  read_properties(card);
  read_features(card);
  card.matrix_size = find_matrix_size(instance, card);
  return card;
}

/// The lower the better.
std::pair<int, int64_t> rank_of(const Card& card) {
  VkDeviceSize largest = 0;
  for (const VkMemoryHeap& heap : std::span(card.memory.memoryHeaps, card.memory.memoryHeapCount)) {
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) largest = std::max(largest, heap.size);
  }
  const int kind = card.is_software() ? 2 : card.shares_main_memory() ? 1 : 0;
  return {kind, -static_cast<int64_t>(largest)};
}

std::vector<Card> find_cards() {
  // It is never destroyed: drivers that are unloaded while the process ends often crash.
  static VkInstance instance = create_instance();
  std::vector<Card> cards;
  for (VkPhysicalDevice handle : enumerate<VkPhysicalDevice>(
           [&](auto... list) { vkEnumeratePhysicalDevices(instance, list...); })) {
    if (handle == VK_NULL_HANDLE) continue;
    Card card = describe(instance, handle);
    // AMD's cards often have two drivers installed, and are then listed twice.
    const auto is_same = [&](const Card& other) {
      return other.v12.driverID != card.v12.driverID &&
             std::ranges::equal(other.v11.deviceUUID, card.v11.deviceUUID);
    };
    if (std::ranges::none_of(cards, is_same)) cards.push_back(std::move(card));
  }
  if (cards.empty()) fail_without_driver();
  std::ranges::stable_sort(cards, {}, rank_of);
  return cards;
}

}  // namespace

std::string Card::label() const {
  const std::string driver = fmt::format("{} {}", v12.driverName, v12.driverInfo);
  const std::string_view known = trim_ascii(driver);
  return fmt::format("{}{}{}", printable(core.deviceName), known.empty() ? "" : ", ",
                     printable(known));
}

const std::vector<Card>& all_cards() {
  static const std::vector<Card> cards = find_cards();
  return cards;
}

const Card& choose_card(int number) {
  const std::vector<Card>& cards = all_cards();
  if (number < 0 || std::cmp_greater_equal(number, cards.size())) {
    std::vector<std::string> listed;
    for (const Card& card : cards)
      listed.push_back(fmt::format("vulkan:{} ({})", listed.size(), card.label()));
    fail("there is no Vulkan device {}; choose from {}", number, join(listed, ", "));
  }
  require_features(cards[number]);
  return cards[number];
}

}  // namespace hearth::vulkan
