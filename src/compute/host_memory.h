#pragma once

#include <functional>

#include "compute/flexible_memory.h"

namespace hearth {

/// The flexible memory of a device that is itself the host. It is as strict as a GPU's, so that
/// such a device can stand in for one: what is not usable faults, and a feed spoils its targets at
/// once but fills them as late as it may.
class HostMemory final : public FlexibleMemory {
 public:
  /// Puts a task in the device's queue.
  using Enqueue = std::function<void(std::function<void()>)>;

  explicit HostMemory(Enqueue enqueue) : enqueue_(std::move(enqueue)) {}

  std::unique_ptr<Buffer> reserve(size_t most) override;
  void resize(Buffer& buffer, size_t bytes) override;
  std::unique_ptr<Weight> weight_in(Buffer& buffer, DType type, const Shape& shape) override;
  void release_scratch() override {}
  std::unique_ptr<Buffer> pin(std::span<const std::byte> memory, Access access) override;
  std::unique_ptr<Feed> open_feed() override;

 private:
  Enqueue enqueue_;
};

}  // namespace hearth
