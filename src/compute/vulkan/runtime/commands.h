#pragma once

#include <array>
#include <variant>

#include "compute/vulkan/runtime/memory.h"
#include "compute/vulkan/runtime/pipelines.h"
#include "compute/vulkan/runtime/requirements.h"

// What a queue can be given, and how that is written to a command buffer.

namespace hearth::vulkan {

/// Workgroups. Every device allows 65,535 in each direction.
struct Groups {
  static constexpr int64_t most = 65535;

  int64_t x = 1, y = 1, z = 1;
};

/// At least `count` groups, however many that is, for kernels that use flat_group().
Groups flat_groups(int64_t count);

enum class Order {
  After,  // it waits for all that precedes it
  /// It may overlap the command before it and those beside that one, so it touches nothing that
  /// they write, and writes nothing that they read. This saves a barrier, a few microseconds.
  Beside,
};

struct Dispatch {
  const Pipelines::Compiled* kernel;
  Groups groups;
  std::array<std::byte, max_job_bytes> job;
};

struct BufferCopy {
  BufferPlace from, to;
  size_t bytes;
};

struct BufferFill {
  BufferPlace to;
  size_t bytes;
  uint32_t word;
};

/// A few whole words that travel among the commands. It cannot be part of a Recording.
struct BufferUpdate {
  BufferPlace to;
  std::span<const std::byte> bytes;
};

/// Tells the host, in the middle of a batch, that it may read what precedes.
struct Signal {
  VkEvent event;
};

struct Command {
  std::variant<Dispatch, BufferCopy, BufferFill, BufferUpdate, Signal> action;
  Order order = Order::After;
};

/// Writes commands to a command buffer, with the barriers between them.
class CommandWriter {
 public:
  /// Without a layout, its queue only copies.
  CommandWriter(VkCommandBuffer buffer, VkCommandBufferUsageFlags usage, VkPipelineLayout layout);

  VkCommandBuffer buffer() const { return buffer_; }
  int count() const { return count_; }

  void write(const Command& command);
  /// The host may read the results once the buffer has run.
  VkCommandBuffer finish();

 private:
  void barrier(VkPipelineStageFlags next);

  VkCommandBuffer buffer_;
  VkPipelineLayout layout_;
  VkPipeline bound_ = VK_NULL_HANDLE;
  /// Of the commands since the last barrier. Any may come before a buffer's first.
  VkPipelineStageFlags stages_ = VK_PIPELINE_STAGE_TRANSFER_BIT;
  int count_ = 0;
};

}  // namespace hearth::vulkan
