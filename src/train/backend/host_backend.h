#pragma once

#include <cstring>

#include "base/memory.h"
#include "train/backend/backend.h"

namespace hearth::train {

/// A back end whose memory is the host's, and whose operations are done when they return.
class HostBackend : public Backend {
 public:
  std::shared_ptr<void> allocate(size_t bytes) override {
    const auto pages = std::make_shared<Pages>(bytes);
    pages->prefer_huge_pages();
    return {pages, pages->data()};
  }

  void write(uintptr_t to, std::span<const std::byte> bytes) override {
    std::memcpy(reinterpret_cast<void*>(to), bytes.data(), bytes.size());
  }

  void read(uintptr_t from, std::span<std::byte> bytes) override {
    std::memcpy(bytes.data(), reinterpret_cast<const void*>(from), bytes.size());
  }
};

}  // namespace hearth::train
