#include "compute/vulkan/runtime/memory.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/strings.h"

namespace hearth::vulkan {
namespace {

constexpr size_t shared_block_bytes = 16 << 20;
constexpr size_t largest_shared_piece = 2 << 20;
constexpr auto imported_kind = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;
constexpr VkMemoryPropertyFlags host_flags =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

/// Drivers list the fastest of equal types first.
std::optional<uint32_t> find_memory_type(const Card& card, uint32_t allowed,
                                         std::initializer_list<VkMemoryPropertyFlags> wishes) {
  for (const VkMemoryPropertyFlags wish : wishes) {
    for (uint32_t i = 0; i < card.memory.memoryTypeCount; ++i) {
      if ((allowed >> i & 1) != 0 && (card.memory.memoryTypes[i].propertyFlags & wish) == wish)
        return i;
    }
  }
  return std::nullopt;
}

uint32_t memory_type_for(const Card& card, uint32_t allowed, Memory::Home home) {
  const auto type =
      home == Memory::Home::Device
          ? find_memory_type(card, allowed, {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0})
          : find_memory_type(card, allowed,
                             {host_flags | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, host_flags});
  if (!type) fail("the Vulkan device ({}) has no memory for buffers", card.label());
  return *type;
}

uint64_t largest_block(const Card& card) {
  return std::min<uint64_t>(card.v11.maxMemoryAllocationSize, card.largest_buffer);
}

/// Empty if there is no room, or an import is refused.
OwnedMemory take_memory(VkDevice device, VkDeviceSize bytes, uint32_t type, const void* extension) {
  const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                        .pNext = extension,
                                        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkMemoryAllocateInfo info{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, bytes, type};
  VkDeviceMemory memory = VK_NULL_HANDLE;
  const VkResult result = vkAllocateMemory(device, &info, nullptr, &memory);
  if (result == VK_ERROR_DEVICE_LOST) check(result, "allocating memory");
  return {device, result == VK_SUCCESS ? memory : VK_NULL_HANDLE};
}

}  // namespace

/// One allocation with a buffer over it, and the parts of it that are free.
class Memory::Block {
 public:
  Block(Memory& owner, OwnedBuffer buffer, OwnedMemory memory, size_t bytes, Home where)
      : home(where),
        owner_(owner),
        memory_(std::move(memory)),
        buffer_(std::move(buffer)),
        counted_(home == Home::Device ? bytes : 0) {
    VkDevice device = owner.gpu_.device();
    check(vkBindBufferMemory(device, buffer_.get(), memory_.get(), 0), "allocating memory");
    address = owner.address_of(buffer_.get());
    const size_t skipped = round_up(address, GpuBuffer::alignment) - address;
    gaps_[skipped] = bytes - skipped;
    entry_ = owner.buffers_.emplace(address, Extent{buffer_.get(), bytes});
    owner.allocated_ += counted_;
  }
  ~Block() {
    owner_.buffers_.erase(entry_);
    owner_.allocated_ -= counted_;
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  void map() {
    void* start = nullptr;
    check(vkMapMemory(owner_.gpu_.device(), memory_.get(), 0, VK_WHOLE_SIZE, 0, &start),
          "mapping memory");
    mapped = static_cast<std::byte*>(start);
  }

  /// The offset of the first gap that is large enough.
  std::optional<size_t> take(size_t bytes) {
    const auto gap = std::ranges::find_if(gaps_, [&](auto& one) { return one.second >= bytes; });
    if (gap == gaps_.end()) return std::nullopt;
    const auto [offset, size] = *gap;
    gaps_.erase(gap);
    if (size > bytes) gaps_[offset + bytes] = size - bytes;
    return offset;
  }

  void give_back(size_t offset, size_t bytes) {
    if (const auto after = gaps_.find(offset + bytes); after != gaps_.end()) {
      bytes += after->second;
      gaps_.erase(after);
    }
    const auto gap = gaps_.emplace(offset, bytes).first;
    if (gap == gaps_.begin()) return;
    if (auto& [start, size] = *std::prev(gap); start + size == offset) {
      size += bytes;
      gaps_.erase(gap);
    }
  }

  const Home home;
  Address address = 0;
  std::byte* mapped = nullptr;

 private:
  Memory& owner_;
  OwnedMemory memory_;
  OwnedBuffer buffer_;
  size_t counted_;
  std::multimap<Address, Extent>::iterator entry_;
  std::map<size_t, size_t> gaps_;  // their sizes, by offset
};

class Memory::Piece final : public GpuBuffer {
 public:
  Piece(Memory& owner, std::shared_ptr<Block> block, size_t offset, size_t bytes, size_t taken)
      : owner_(owner), block_(std::move(block)), taken_(taken) {
    address = block_->address + offset;
    size = bytes;
    if (block_->mapped != nullptr) mapped = block_->mapped + offset;
  }
  ~Piece() override {
    if (owner_.before_freeing) owner_.before_freeing();
    if (taken_ > 0) block_->give_back(address - block_->address, taken_);
  }
  Piece(const Piece&) = delete;
  Piece& operator=(const Piece&) = delete;

 private:
  Memory& owner_;
  std::shared_ptr<Block> block_;
  size_t taken_;
};

Memory::Memory(const Gpu& gpu) : gpu_(gpu) {}

Memory::~Memory() = default;

OwnedBuffer Memory::make_buffer(size_t bytes, VkBufferCreateFlags flags,
                                const void* extension) const {
  VkBufferCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .pNext = extension,
      .flags = flags,
      .size = bytes,
      .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
               VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  const std::array families{gpu_.lanes.computing.family, gpu_.lanes.copying.family};
  if (families[0] != families[1]) {
    info.sharingMode = VK_SHARING_MODE_CONCURRENT;
    info.queueFamilyIndexCount = families.size();
    info.pQueueFamilyIndices = families.data();
  }
  return {gpu_.device(), vkCreateBuffer, info, "making a buffer"};
}

Address Memory::address_of(VkBuffer buffer) const {
  const VkBufferDeviceAddressInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                       .buffer = buffer};
  return vkGetBufferDeviceAddress(gpu_.device(), &info);
}

OwnedMemory Memory::take(size_t bytes, uint32_t allowed, Home home) const {
  OwnedMemory memory =
      take_memory(gpu_.device(), bytes, memory_type_for(gpu_.card, allowed, home), nullptr);
  if (memory.get() == VK_NULL_HANDLE) fail_for_room(bytes, home);
  return memory;
}

uint32_t Memory::device_heap() const {
  return gpu_.card.memory.memoryTypes[memory_type_for(gpu_.card, ~0U, Home::Device)].heapIndex;
}

uint64_t Memory::free_bytes() const {
  const Card& card = gpu_.card;
  const uint32_t heap = device_heap();
  uint64_t limit = card.memory.memoryHeaps[heap].size, used = allocated_;
  if (card.has(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME)) {
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                          &budget};
    vkGetPhysicalDeviceMemoryProperties2(card.handle, &all);
    limit = budget.heapBudget[heap];
    used = budget.heapUsage[heap];
  }
  return limit - std::min(limit, used);
}

void Memory::fail_for_room(size_t bytes, Home home) const {
  if (home == Home::Host) {
    fail("the Vulkan driver cannot take {} of main memory; close other programs",
         format_bytes(bytes));
  }
  fail(
      "the GPU has no room for {} more, with {} in use by Hearth; close other programs that use "
      "it, or ask for less",
      format_bytes(bytes), format_bytes(allocated_));
}

void Memory::require_size(size_t bytes, uint64_t largest) const {
  if (bytes <= largest) return;
  fail(
      "the Vulkan device ({}) allows buffers of {}, and one of {} is needed; ask for a smaller "
      "context or batch, or use --device cpu",
      gpu_.card.label(), format_bytes(largest), format_bytes(bytes));
}

std::unique_ptr<Memory::Block> Memory::make_block(size_t bytes, Home home) {
  require_size(bytes, largest_block(gpu_.card));
  OwnedBuffer buffer = make_buffer(bytes);
  VkMemoryRequirements needs{};
  vkGetBufferMemoryRequirements(gpu_.device(), buffer.get(), &needs);
  OwnedMemory memory = take(needs.size, needs.memoryTypeBits, home);
  auto block = std::make_unique<Block>(*this, std::move(buffer), std::move(memory), bytes, home);
  if (home == Home::Host) block->map();
  return block;
}

std::unique_ptr<GpuBuffer> Memory::allocate(size_t bytes, Home home) {
  const size_t taken = round_up(bytes + GpuBuffer::slack, GpuBuffer::alignment);
  const auto piece_of = [&](const std::shared_ptr<Block>& block) -> std::unique_ptr<GpuBuffer> {
    const auto offset = block->home == home ? block->take(taken) : std::nullopt;
    return offset ? std::make_unique<Piece>(*this, block, *offset, bytes, taken) : nullptr;
  };
  if (taken > largest_shared_piece) return piece_of(make_block(taken + GpuBuffer::alignment, home));
  std::erase_if(shared_blocks_, [](const auto& block) { return block.expired(); });
  for (const std::weak_ptr<Block>& block : shared_blocks_) {
    if (auto piece = piece_of(block.lock())) return piece;
  }
  const std::shared_ptr<Block> block = make_block(shared_block_bytes, home);
  shared_blocks_.push_back(block);
  return piece_of(block);
}

std::unique_ptr<GpuBuffer> Memory::import(std::span<const std::byte> bytes) {
  const size_t page = gpu_.card.import_alignment;
  if (page == 0) return nullptr;
  const size_t offset = reinterpret_cast<uintptr_t>(bytes.data()) % page;
  const size_t size = round_up(offset + bytes.size(), page);
  if (size > largest_block(gpu_.card)) return nullptr;
  auto* start = const_cast<std::byte*>(bytes.data() - offset);

  VkDevice device = gpu_.device();
  const auto describe = reinterpret_cast<PFN_vkGetMemoryHostPointerPropertiesEXT>(
      vkGetDeviceProcAddr(device, "vkGetMemoryHostPointerPropertiesEXT"));
  VkMemoryHostPointerPropertiesEXT pointer{VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
  if (describe(device, imported_kind, start, &pointer) != VK_SUCCESS) return nullptr;
  const VkExternalMemoryBufferCreateInfo external{
      .sType = VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, .handleTypes = imported_kind};
  OwnedBuffer buffer = make_buffer(size, 0, &external);
  VkMemoryRequirements needs{};
  vkGetBufferMemoryRequirements(device, buffer.get(), &needs);
  const auto type =
      find_memory_type(gpu_.card, needs.memoryTypeBits & pointer.memoryTypeBits, {host_flags});
  if (!type || needs.size > size) return nullptr;

  const VkImportMemoryHostPointerInfoEXT source{
      VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT, nullptr, imported_kind, start};
  OwnedMemory memory = take_memory(device, size, *type, &source);
  if (memory.get() == VK_NULL_HANDLE) return nullptr;
  auto block =
      std::make_shared<Block>(*this, std::move(buffer), std::move(memory), size, Home::Host);
  block->mapped = start;
  return std::make_unique<Piece>(*this, std::move(block), offset, bytes.size(), 0);
}

BufferPlace Memory::locate(Address address, size_t bytes) const {
  for (auto entry = buffers_.upper_bound(address); entry != buffers_.begin();) {
    const auto& [start, extent] = *--entry;
    if (address + bytes <= start + extent.bytes) return {extent.buffer, address - start};
  }
  throw std::logic_error("a copy reaches outside its buffer");
}

}  // namespace hearth::vulkan
