#include "train/backend/backend.h"

#include <bit>

#include <fmt/format.h>

#include "compute/gpu_module.h"
#include "train/backend/peaks.h"
#include "train/backend/vulkan/context.h"

namespace hearth::train::vk {
namespace {

/// A gated layer at the greatest width has activations of this many items a token.
constexpr uint64_t widest_row = uint64_t{8} * max_norm_width;

class VulkanBackend final : public Backend {
 public:
  explicit VulkanBackend(const DeviceOptions& options)
      : context_(options.card, options.precision == Precision::Fast),
        free_bytes_(context_.memory.free_bytes()) {}

  std::string description() const override {
    return fmt::format("vulkan ({}, {})", card().label(),
                       context_.matrix_size > 0 ? "bfloat16, cooperative matrices" : "float32");
  }

  Capacity capacity() const override {
    const uint64_t buffer_items = card().v11.maxMemoryAllocationSize / context_.activation_bytes;
    const uint64_t for_scratch = std::min<uint64_t>(free_bytes_ / 4, 1 << 30);
    const uint64_t tokens =
        std::min(uint64_t{1024} * context_.abilities.cores, buffer_items / widest_row);
    // Both are powers of two, so that a little more or less free memory leaves the sums' order
    // alone.
    const uint64_t logits = std::min({free_bytes_ / 64, buffer_items / 2, uint64_t{1} << 28});
    return {free_bytes_ - for_scratch, rough_flops(), static_cast<int>(std::bit_floor(tokens)),
            static_cast<int64_t>(std::bit_floor(std::max<uint64_t>(logits, 1)))};
  }

  double peak_flops() override { return known_peak(); }

  int item_bytes(Item item) const override {
    return item == Item::Double ? 8 : item == Item::Activation ? context_.activation_bytes : 4;
  }

  std::shared_ptr<void> allocate(size_t bytes) override {
    const std::shared_ptr<GpuBuffer> buffer = context_.memory.allocate(bytes);
    return {buffer, reinterpret_cast<void*>(buffer->address)};
  }

  void run(const Operation& operation) override {
    std::visit([&](const auto& op) { vk::run(context_, op); }, operation);
  }

  void write(uintptr_t to, std::span<const std::byte> bytes) override {
    context_.transfers.upload(to, bytes);
  }

  void read(uintptr_t from, std::span<std::byte> bytes) override {
    context_.transfers.download(from, bytes);
    context_.transfers.wait();
  }

 private:
  const Card& card() const { return context_.gpu.card; }

  /// Float16 products have the peak of bfloat16 ones.
  double known_peak() const {
    return context_.matrix_size > 0 ? bfloat16_peak(card().core.deviceName) : 0;
  }

  /// Vulkan's kernels get about a third of what CUDA's do from the same card.
  double rough_flops() const {
    if (known_peak() > 0) return known_peak() / 3;
    const double each = card().is_software() ? 2e9 : context_.matrix_size > 0 ? 5e11 : 1.5e11;
    return each * context_.abilities.cores;
  }

  Context context_;
  uint64_t free_bytes_;
};

}  // namespace
}  // namespace hearth::train::vk

extern "C" [[gnu::visibility("default")]] hearth::train::Backend* hearth_open_vulkan_training(
    const char* version, const hearth::DeviceOptions& options) {
  hearth::require_same_build("libhearth-vulkan-train.so", version);
  return new hearth::train::vk::VulkanBackend(options);
}
