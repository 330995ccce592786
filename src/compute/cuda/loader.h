#pragma once

#include <array>
#include <optional>

#include "base/thread_pool.h"
#include "compute/cuda/pinned.h"

namespace hearth::cuda {

/// Copies weights to the GPU through a ring of pinned stages: threads fill one while the bus
/// empties the others. One thread could fill neither the bus nor a fast disk's queue. Tensors
/// follow each other in a stage, so a small one never waits for the bus.
class Loader {
 public:
  Loader(cudaStream_t stream, int threads);
  ~Loader();

  std::unique_ptr<GpuWeight> load(const Tensor& tensor);
  /// Queues copies from memory that is not pinned, which it has done with when it returns.
  void copy(std::span<const Transfer> transfers);

 private:
  struct Stage {
    Stage();

    PinnedMemory memory;
    Event emptied;
  };

  /// Up to `bytes` of a stage that the bus has done with.
  std::span<std::byte> take_room(size_t bytes);

  cudaStream_t stream_;
  ThreadPool pool_;
  std::array<std::optional<Stage>, 3> stages_;  // pinning is slow, so each is made when first used
  size_t turn_ = 0;
  size_t taken_ = 0;  // of that stage
};

}  // namespace hearth::cuda
