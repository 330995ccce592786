#pragma once

#include "compute/vulkan/context.h"

namespace hearth::vulkan {

/// The flexible memory of a GPU that has sparse buffers.
class Flexible final : public FlexibleMemory {
 public:
  /// So many threads copy what is not pinned.
  Flexible(Runtime& runtime, int threads) : runtime_(runtime), threads_(threads) {}
  ~Flexible();
  Flexible(const Flexible&) = delete;
  Flexible& operator=(const Flexible&) = delete;

  std::unique_ptr<Buffer> reserve(size_t most) override;
  void resize(Buffer& buffer, size_t bytes) override;
  std::unique_ptr<Weight> weight_in(Buffer& buffer, DType type, const Shape& shape) override;
  void release_scratch() override { runtime_.release_scratch(); }
  std::unique_ptr<Buffer> pin(std::span<const std::byte> memory, Access access) override;
  std::unique_ptr<Feed> open_feed() override;
  uint64_t largest_buffer() const override;

 private:
  class Pinned;
  class QueueFeed;

  /// Where the GPU finds these bytes, or 0 unless they are pinned.
  Address pinned_address(std::span<const std::byte> bytes) const;

  Runtime& runtime_;
  int threads_;
  Queue copies_{runtime_.gpu};                         // of all feeds
  std::map<const std::byte*, const GpuBuffer*> pins_;  // by their first byte
};

}  // namespace hearth::vulkan
