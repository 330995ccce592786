#pragma once

#include "base/thread_pool.h"
#include "compute/vulkan/context.h"

namespace hearth::vulkan {

/// Brings weights to the GPU, which then holds the process's only copy of them. Where the GPU can
/// use a file's mapping as its own memory, nothing is copied at all.
class Loader {
 public:
  Loader(Runtime& runtime, int threads) : runtime_(runtime), pool_(threads) {}

  std::unique_ptr<GpuWeight> load(const Tensor& tensor);

 private:
  std::unique_ptr<GpuWeight> use_in_place(const Tensor& tensor);

  Runtime& runtime_;
  ThreadPool pool_;
};

}  // namespace hearth::vulkan
