#pragma once

#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <utility>
#include <vector>

// Checked calls to Vulkan, and owners of what they create.

namespace hearth::vulkan {

/// Throws an Error unless `result` is success. `doing` completes "the GPU failed while ...".
void check(VkResult result, const char* doing);

/// Makes both calls of a function that first counts its items and then gives them.
template <class Item, class Call>
std::vector<Item> enumerate(Call call, const Item& blank = {}) {
  uint32_t count = 0;
  call(&count, nullptr);
  std::vector<Item> items(count, blank);
  call(&count, items.data());
  items.resize(count);
  return items;
}

/// Puts `link` into the chain of structures that extends `head`.
template <class Head, class Link>
void extend(Head& head, Link& link) {
  link.pNext = const_cast<void*>(std::exchange(head.pNext, &link));
}

/// An object of a device.
template <class Handle, void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*)>
class Owned {
 public:
  Owned() = default;
  Owned(VkDevice device, Handle handle) : device_(device), handle_(handle) {}
  template <class Create, class Info>
  Owned(VkDevice device, Create create, const Info& info, const char* doing) : device_(device) {
    check(create(device, &info, nullptr, &handle_), doing);
  }
  ~Owned() {
    if (handle_ != VK_NULL_HANDLE) destroy(device_, handle_, nullptr);
  }
  Owned(Owned&& other) noexcept { *this = std::move(other); }
  Owned& operator=(Owned&& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(handle_, other.handle_);
    return *this;
  }

  Handle get() const { return handle_; }

 private:
  VkDevice device_ = VK_NULL_HANDLE;
  Handle handle_ = VK_NULL_HANDLE;
};

using OwnedEvent = Owned<VkEvent, vkDestroyEvent>;
using OwnedBuffer = Owned<VkBuffer, vkDestroyBuffer>;
using OwnedMemory = Owned<VkDeviceMemory, vkFreeMemory>;

}  // namespace hearth::vulkan
