#include "compute/vulkan/tiering/sparse_buffer.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/strings.h"
#include "compute/flexible_memory.h"

namespace hearth::vulkan {
namespace {

size_t in_granules(size_t bytes) {
  return round_up(bytes + GpuBuffer::slack, FlexibleMemory::granule);
}

}  // namespace

// The sparse address space is meant for all buffers together, but RADV gives the size of one there.
// So the sum is left to the driver to refuse.
uint64_t SparseBuffer::largest(const Memory& memory) {
  const Card& card = memory.gpu_.card;
  const auto bytes =
      std::min<uint64_t>({card.largest_buffer, card.core.limits.sparseAddressSpaceSize,
                          card.memory.memoryHeaps[memory.device_heap()].size});
  return bytes / FlexibleMemory::granule * FlexibleMemory::granule - slack;
}

SparseBuffer::SparseBuffer(Memory& memory, size_t most) : memory_(memory), gpu_(memory.gpu_) {
  memory.require_size(most, largest(memory));
  size = most;
  buffer_ = memory.make_buffer(in_granules(most), VK_BUFFER_CREATE_SPARSE_BINDING_BIT |
                                                      VK_BUFFER_CREATE_SPARSE_RESIDENCY_BIT);
  VkMemoryRequirements needs{};
  vkGetBufferMemoryRequirements(gpu_.device(), buffer_.get(), &needs);
  if (FlexibleMemory::granule % needs.alignment != 0) {
    fail("the Vulkan device ({}) has pages of {}, too large for a cache; use --device cpu,vulkan",
         gpu_.card.label(), format_bytes(needs.alignment));
  }
  memory_types_ = needs.memoryTypeBits;
  address = memory.address_of(buffer_.get());
  entry_ = memory.buffers_.emplace(address, Memory::Extent{buffer_.get(), most});
}

SparseBuffer::~SparseBuffer() {
  if (memory_.before_freeing) memory_.before_freeing();
  memory_.buffers_.erase(entry_);
  memory_.allocated_ -= bound_bytes();
}

void SparseBuffer::resize(size_t bytes) {
  const size_t needed = in_granules(bytes);
  if (needed > in_granules(size)) throw std::logic_error("a buffer cannot outgrow its addresses");
  needed > bound_bytes() ? grow_to(needed) : shrink_to(needed);
}

void SparseBuffer::grow_to(size_t bytes) {
  std::vector<Piece> more;
  std::vector<VkSparseMemoryBind> binds;
  for (size_t start = bound_bytes(); start < bytes; start += FlexibleMemory::piece) {
    const size_t length = std::min(FlexibleMemory::piece, bytes - start);
    more.push_back(
        {memory_.take(length, memory_types_, Memory::Home::Device), start, start + length});
    binds.push_back({start, length, more.back().memory.get()});
  }
  bind(binds);
  memory_.allocated_ += bytes - bound_bytes();
  std::ranges::move(more, std::back_inserter(pieces_));
}

void SparseBuffer::shrink_to(size_t bytes) {
  const auto first = std::ranges::lower_bound(pieces_, bytes, {}, &Piece::start);
  if (first == pieces_.end()) return;
  const VkSparseMemoryBind nothing{first->start, bound_bytes() - first->start};
  bind({&nothing, 1});
  memory_.allocated_ -= nothing.size;
  pieces_.erase(first, pieces_.end());
}

// All of a change is one call, since each takes some drivers a millisecond.
void SparseBuffer::bind(std::span<const VkSparseMemoryBind> binds) const {
  constexpr const char* doing = "mapping memory";
  const VkSparseBufferMemoryBindInfo own{buffer_.get(), static_cast<uint32_t>(binds.size()),
                                         binds.data()};
  const VkBindSparseInfo info{
      .sType = VK_STRUCTURE_TYPE_BIND_SPARSE_INFO, .bufferBindCount = 1, .pBufferBinds = &own};
  const Owned<VkFence, vkDestroyFence> done(
      gpu_.device(), vkCreateFence, VkFenceCreateInfo{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, doing);
  VkFence fence = done.get();
  check(vkQueueBindSparse(gpu_.queue(gpu_.lanes.binding.value()), 1, &info, fence), doing);
  check(vkWaitForFences(gpu_.device(), 1, &fence, VK_TRUE, UINT64_MAX), doing);
}

}  // namespace hearth::vulkan
