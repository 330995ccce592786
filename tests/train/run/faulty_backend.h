#pragma once

#include "train/backend/backend.h"

namespace hearth::train {

/// Passes everything on, but for one call that fails, and may claim another capacity.
class FaultyBackend final : public Backend {
 public:
  explicit FaultyBackend(std::unique_ptr<Backend> inner)
      : claimed(inner->capacity()), inner_(std::move(inner)) {}

  std::string description() const override { return inner_->description(); }
  Capacity capacity() const override { return claimed; }
  double peak_flops() override { return 1e12; }
  int item_bytes(Item item) const override {
    return item == Item::Activation && halves ? 2 : inner_->item_bytes(item);
  }

  std::shared_ptr<void> allocate(size_t bytes) override {
    count(allocations_left);
    const std::shared_ptr<void> memory = inner_->allocate(bytes);
    live_bytes += bytes;
    return {memory.get(), [this, memory, bytes](void*) { live_bytes -= bytes; }};
  }

  void run(const Operation& operation) override {
    count(calls_left);
    inner_->run(operation);
    if (after) after(operation);
  }

  void write(uintptr_t to, std::span<const std::byte> bytes) override {
    count(calls_left);
    inner_->write(to, bytes);
  }

  void read(uintptr_t from, std::span<std::byte> bytes) override {
    count(calls_left);
    inner_->read(from, bytes);
  }

  Capacity claimed;
  bool halves = false;                             // only for sizing
  int64_t allocations_left = -1, calls_left = -1;  // before the one that fails
  uint64_t live_bytes = 0;
  std::function<void(const Operation&)> after;

 private:
  static void count(int64_t& left) {
    if (left-- == 0) fail("an injected fault");
  }

  std::unique_ptr<Backend> inner_;
};

}  // namespace hearth::train
