#pragma once

#include "compute/cuda/transfers.h"

namespace hearth::cuda {

/// Buffers grow and shrink by the driver's virtual memory, which takes some 40 microseconds a piece
/// and leaves recorded steps valid.
class Flexible final : public FlexibleMemory {
 public:
  static bool is_supported(int card);

  /// `enter` readies the device for something to be queued.
  Flexible(int card, int threads, Context& context, Transfers& transfers,
           std::function<void()> enter)
      : card_(card),
        threads_(threads),
        context_(context),
        transfers_(transfers),
        enter_(std::move(enter)) {}

  std::unique_ptr<Buffer> reserve(size_t most) override;
  void resize(Buffer& buffer, size_t bytes) override;
  std::unique_ptr<Weight> weight_in(Buffer& buffer, DType type, const Shape& shape) override;
  void release_scratch() override;
  std::unique_ptr<Buffer> pin(std::span<const std::byte> memory, Access access) override;
  std::unique_ptr<Feed> open_feed() override;

 private:
  int card_;
  int threads_;
  Context& context_;
  Transfers& transfers_;
  std::function<void()> enter_;
};

}  // namespace hearth::cuda
