#pragma once

#include <span>

#include "compute/vulkan/runtime/cards.h"

// What the portable kernels need of a device. MoltenVK and Mesa's drivers have all of it.

namespace hearth::vulkan {

constexpr uint32_t max_job_bytes = 128;
constexpr uint32_t portable_shared_bytes = 32 << 10;
constexpr uint32_t portable_threads = 256;

/// Sets those that the kernels need.
Features required_features();

/// Throws an Error that names what the card lacks.
void require_features(const Card& card);

/// How many of the first cards may be taken unasked. Throws an Error if none may.
size_t count_for_auto(std::span<const Card> cards);

[[noreturn]] void fail_without_driver();

}  // namespace hearth::vulkan
