#include "compute/vulkan/runtime/commands.h"

#include "base/arithmetic.h"

namespace hearth::vulkan {
namespace {

VkAccessFlags writes_of(VkPipelineStageFlags stages) {
  return ((stages & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT) != 0 ? VK_ACCESS_SHADER_WRITE_BIT : 0) |
         ((stages & VK_PIPELINE_STAGE_TRANSFER_BIT) != 0 ? VK_ACCESS_TRANSFER_WRITE_BIT : 0);
}

VkAccessFlags reads_of(VkPipelineStageFlags stages) {
  return ((stages & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT) != 0 ? VK_ACCESS_SHADER_READ_BIT : 0) |
         ((stages & VK_PIPELINE_STAGE_TRANSFER_BIT) != 0 ? VK_ACCESS_TRANSFER_READ_BIT : 0) |
         ((stages & VK_PIPELINE_STAGE_HOST_BIT) != 0 ? VK_ACCESS_HOST_READ_BIT : 0);
}

}  // namespace

Groups flat_groups(int64_t count) {
  if (count <= Groups::most) return {count};
  const int64_t rows = divide_up(count, Groups::most);
  return {divide_up(count, rows), rows};
}

CommandWriter::CommandWriter(VkCommandBuffer buffer, VkCommandBufferUsageFlags usage,
                             VkPipelineLayout layout)
    : buffer_(buffer), layout_(layout) {
  if (layout != VK_NULL_HANDLE) stages_ |= VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
  const VkCommandBufferBeginInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                      .flags = usage};
  check(vkBeginCommandBuffer(buffer, &info), "recording commands");
}

void CommandWriter::barrier(VkPipelineStageFlags next) {
  const VkMemoryBarrier memory{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                               .srcAccessMask = writes_of(stages_),
                               .dstAccessMask = reads_of(next) | writes_of(next)};
  vkCmdPipelineBarrier(buffer_, stages_, next, 0, 1, &memory, 0, nullptr, 0, nullptr);
  stages_ = next & ~VK_PIPELINE_STAGE_HOST_BIT;
}

void CommandWriter::write(const Command& command) {
  if (const auto* signal = std::get_if<Signal>(&command.action)) {
    stages_ |= VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;  // only this takes in the event's last setting
    barrier(VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_HOST_BIT);
    return vkCmdSetEvent(buffer_, signal->event, stages_);
  }
  const auto* dispatch = std::get_if<Dispatch>(&command.action);
  const VkPipelineStageFlags stage =
      dispatch != nullptr ? VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT : VK_PIPELINE_STAGE_TRANSFER_BIT;
  if (command.order == Order::After || stage != stages_) barrier(stage);
  ++count_;
  if (dispatch != nullptr) {
    VkPipeline pipeline = dispatch->kernel->pipeline.get();
    if (std::exchange(bound_, pipeline) != pipeline)
      vkCmdBindPipeline(buffer_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vkCmdPushConstants(buffer_, layout_, VK_SHADER_STAGE_COMPUTE_BIT, 0, max_job_bytes,
                       dispatch->job.data());
    vkCmdDispatch(buffer_, dispatch->groups.x, dispatch->groups.y, dispatch->groups.z);
  } else if (const auto* copy = std::get_if<BufferCopy>(&command.action)) {
    const VkBufferCopy region{copy->from.offset, copy->to.offset, copy->bytes};
    vkCmdCopyBuffer(buffer_, copy->from.buffer, copy->to.buffer, 1, &region);
  } else if (const auto* update = std::get_if<BufferUpdate>(&command.action)) {
    vkCmdUpdateBuffer(buffer_, update->to.buffer, update->to.offset, update->bytes.size(),
                      update->bytes.data());
  } else {
    const auto& [to, bytes, word] = std::get<BufferFill>(command.action);
    vkCmdFillBuffer(buffer_, to.buffer, to.offset, bytes, word);
  }
}

VkCommandBuffer CommandWriter::finish() {
  barrier(VK_PIPELINE_STAGE_HOST_BIT);
  check(vkEndCommandBuffer(buffer_), "recording commands");
  return buffer_;
}

}  // namespace hearth::vulkan
