#pragma once

#include <cstring>
#include <type_traits>

#include "compute/vulkan/runtime/transfers.h"

namespace hearth::vulkan {

/// An open GPU with its memory, kernels and queue: what all three jobs stand on.
class Runtime {
 public:
  explicit Runtime(int card);
  ~Runtime();
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  const Gpu gpu;
  const Abilities& abilities = gpu.abilities;
  Memory memory{gpu};
  Pipelines pipelines{gpu};
  Queue queue{gpu, pipelines.layout()};
  Transfers transfers{memory, queue};

  /// Queues a kernel, unless there are no groups.
  template <class Job>
  void launch(const Kernel& kernel, const Groups& groups, const Job& job,
              Order order = Order::After) {
    static_assert(sizeof(Job) <= max_job_bytes && std::is_trivially_copyable_v<Job>);
    Dispatch dispatch{nullptr, groups, {}};
    std::memcpy(dispatch.job.data(), &job, sizeof job);
    launch(kernel, dispatch, order);
  }

  /// The two places do not overlap.
  void copy(Address from, Address to, size_t bytes, Order order = Order::After);
  /// Whole aligned words.
  void fill(Address to, size_t bytes, uint32_t word);

  /// Working memory that holds nothing from one operation to the next. The parts of an operation
  /// that are in use together take different slots. To ask for more of a slot moves it.
  Address scratch(int slot, size_t bytes);
  void release_scratch() { scratch_.clear(); }

 private:
  void launch(const Kernel& kernel, Dispatch& dispatch, Order order);

  std::map<int, std::shared_ptr<GpuBuffer>> scratch_;
  bool owes_barrier_ = false;  // to a launch of no groups
};

}  // namespace hearth::vulkan
