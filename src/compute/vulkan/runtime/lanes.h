#pragma once

#include <optional>

#include "compute/vulkan/runtime/cards.h"

namespace hearth::vulkan {

/// One of a card's queues.
struct Lane {
  uint32_t family = 0;
  uint32_t index = 0;
};

/// The queue for each kind of work. On some cards they are all the same one.
struct Lanes {
  explicit Lanes(const Card& card);

  /// What a device must be created with to have them.
  std::vector<VkDeviceQueueCreateInfo> requests() const;

  Lane computing;
  Lane copying;                 // beside that
  std::optional<Lane> binding;  // of memory to sparse buffers, if the card has those
};

}  // namespace hearth::vulkan
