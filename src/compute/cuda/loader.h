#pragma once

#include <array>

#include "base/thread_pool.h"
#include "compute/cuda/runtime.h"

namespace hearth::cuda {

/// Copies weights to the GPU through two pinned buffers: threads fill one while the bus empties the
/// other. One thread could fill neither the bus nor a fast disk's queue.
class Loader {
 public:
  Loader(cudaStream_t stream, int threads);

  /// The file's pages are released as they are read.
  std::unique_ptr<GpuWeight> load(const Tensor& tensor);

 private:
  struct Stage {
    Stage();
    ~Stage();
    Stage(const Stage&) = delete;
    Stage& operator=(const Stage&) = delete;

    std::byte* memory = nullptr;
    cudaEvent_t emptied = nullptr;
  };

  cudaStream_t stream_;
  ThreadPool pool_;
  std::array<Stage, 2> stages_;
  int turn_ = 0;
};

}  // namespace hearth::cuda
