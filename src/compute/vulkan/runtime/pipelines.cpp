#include "compute/vulkan/runtime/pipelines.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "base/strings.h"
#include "compute/vulkan/runtime/requirements.h"
#include "compute/vulkan/runtime/shaders.h"

namespace hearth::vulkan {
namespace {

std::string label_of(const Kernel& kernel) {
  std::vector<std::string> constants;
  for (const int constant : kernel.constants) constants.push_back(std::to_string(constant));
  return fmt::format("{}<{}{}{}>", kernel.shader, kernel.threads, constants.empty() ? "" : ": ",
                     join(constants, ", "));
}

std::span<const uint32_t> code_of(std::string_view name) {
  const std::span<const Shader> shaders = module_shaders();
  const auto shader = std::ranges::find(shaders, name, &Shader::name);
  if (shader == shaders.end()) throw std::logic_error(fmt::format("there is no shader {}", name));
  return shader->code;
}

}  // namespace

bool Kernel::operator<(const Kernel& other) const {
  return std::tie(shader, threads, constants) <
         std::tie(other.shader, other.threads, other.constants);
}

Pipelines::Pipelines(const Gpu& gpu) : gpu_(gpu) {
  const VkPushConstantRange job{VK_SHADER_STAGE_COMPUTE_BIT, 0, max_job_bytes};
  const VkPipelineLayoutCreateInfo info{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                        .pushConstantRangeCount = 1,
                                        .pPushConstantRanges = &job};
  layout_ = {gpu.device(), vkCreatePipelineLayout, info, "starting"};
}

const Pipelines::Compiled& Pipelines::get(const Kernel& kernel) {
  const auto found = compiled_.find(kernel);
  if (found != compiled_.end()) return found->second;
  return compiled_.emplace(kernel, compile(kernel)).first->second;
}

Pipelines::Compiled Pipelines::compile(const Kernel& kernel) const {
  std::string label = label_of(kernel);
  const int subgroup_size = gpu_.abilities.subgroup_size;
  if (kernel.threads % subgroup_size != 0 ||
      std::cmp_greater(kernel.threads, gpu_.card.core.limits.maxComputeWorkGroupInvocations)) {
    throw std::logic_error(fmt::format("{} does not fit this device's workgroups", label));
  }
  const std::string doing = "compiling the kernel " + label;
  const std::span<const uint32_t> code = code_of(kernel.shader);
  const VkShaderModuleCreateInfo source{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                        .codeSize = code.size_bytes(),
                                        .pCode = code.data()};
  const Owned<VkShaderModule, vkDestroyShaderModule> shader(gpu_.device(), vkCreateShaderModule,
                                                            source, doing.c_str());

  std::vector<int> values{kernel.threads, subgroup_size};
  values.insert(values.end(), kernel.constants.begin(), kernel.constants.end());
  std::vector<VkSpecializationMapEntry> entries;
  for (uint32_t id = 0; id < values.size(); ++id)
    entries.push_back({id, static_cast<uint32_t>(id * sizeof(int)), sizeof(int)});
  const VkSpecializationInfo constants{static_cast<uint32_t>(entries.size()), entries.data(),
                                       values.size() * sizeof(int), values.data()};

  VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = shader.get(),
                .pName = "main",
                .pSpecializationInfo = &constants},
      .layout = layout()};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = static_cast<uint32_t>(subgroup_size)};
  if (gpu_.controls_subgroups()) {
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    extend(info.stage, subgroups);
  }
  VkPipeline pipeline = VK_NULL_HANDLE;
  check(vkCreateComputePipelines(gpu_.device(), VK_NULL_HANDLE, 1, &info, nullptr, &pipeline),
        doing.c_str());
  return {{gpu_.device(), pipeline}, std::move(label)};
}

}  // namespace hearth::vulkan
