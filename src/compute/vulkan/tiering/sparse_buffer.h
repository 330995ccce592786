#pragma once

#include "compute/vulkan/runtime/memory.h"

namespace hearth::vulkan {

/// Has addresses for its largest size, and memory under as many of them as it is asked for. The GPU
/// must have a lane that binds.
class SparseBuffer final : public GpuBuffer {
 public:
  /// The most that one can grow to.
  static uint64_t largest(const Memory& memory);

  SparseBuffer(Memory& memory, size_t most);
  ~SparseBuffer() override;
  SparseBuffer(const SparseBuffer&) = delete;
  SparseBuffer& operator=(const SparseBuffer&) = delete;

  /// As FlexibleMemory::resize(). If there is no room, it stays as it is.
  void resize(size_t bytes);

 private:
  struct Piece {
    OwnedMemory memory;
    size_t start, end;
  };

  size_t bound_bytes() const { return pieces_.empty() ? 0 : pieces_.back().end; }
  void grow_to(size_t bytes);
  void shrink_to(size_t bytes);
  void bind(std::span<const VkSparseMemoryBind> binds) const;

  Memory& memory_;
  const Gpu& gpu_;
  std::vector<Piece> pieces_;
  OwnedBuffer buffer_;
  uint32_t memory_types_ = 0;
  std::multimap<Address, Memory::Extent>::iterator entry_;
};

}  // namespace hearth::vulkan
