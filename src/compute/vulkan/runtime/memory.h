#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>

#include "compute/buffer.h"
#include "compute/vulkan/runtime/gpu.h"
#include "compute/vulkan/runtime/job.h"

// Kernels reach all memory by its address, so there are no descriptors, and no limit on a binding's
// range applies.

namespace hearth::vulkan {

class GpuBuffer : public Buffer {
 public:
  /// Of what allocate() gives. Kernels load whole aligned words, so they may also read `slack`
  /// bytes past the end of any buffer.
  static constexpr size_t alignment = 256, slack = 64;

  Address address = 0;
  size_t size = 0;
  std::byte* mapped = nullptr;  // if it is in main memory
};

/// How copies name a byte.
struct BufferPlace {
  VkBuffer buffer;
  VkDeviceSize offset;
};

class Memory {
 public:
  enum class Home { Device, Host };

  explicit Memory(const Gpu& gpu);
  ~Memory();
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  /// Called before anything is freed, to wait for the work that may use it. It must not throw.
  std::function<void()> before_freeing;

  /// What could still be allocated on the device.
  uint64_t free_bytes() const;

  /// Its contents are unspecified. It must not outlive this.
  std::unique_ptr<GpuBuffer> allocate(size_t bytes, Home home = Home::Device);
  /// Lets kernels use main memory where it lies. The pages around it must be mapped too. Null if
  /// the driver refuses.
  std::unique_ptr<GpuBuffer> import(std::span<const std::byte> bytes);

  BufferPlace locate(Address address, size_t bytes) const;

 private:
  friend class SparseBuffer;
  class Block;
  class Piece;
  struct Extent {
    VkBuffer buffer;
    size_t bytes;
  };

  OwnedBuffer make_buffer(size_t bytes, VkBufferCreateFlags flags = 0,
                          const void* extension = nullptr) const;
  Address address_of(VkBuffer buffer) const;
  /// Of one of the types in the mask `allowed`.
  OwnedMemory take(size_t bytes, uint32_t allowed, Home home) const;
  uint32_t device_heap() const;
  void require_size(size_t bytes, uint64_t largest) const;
  std::unique_ptr<Block> make_block(size_t bytes, Home home);
  [[noreturn]] void fail_for_room(size_t bytes, Home home) const;

  const Gpu& gpu_;
  uint64_t allocated_ = 0;  // on the device
  /// By their first address. Where an address is the host's own, imports may overlap.
  std::multimap<Address, Extent> buffers_;
  /// Small buffers share these, since a device may allow as few as 4,096 allocations.
  std::vector<std::weak_ptr<Block>> shared_blocks_;
};

}  // namespace hearth::vulkan
