#pragma once

#include <exception>

#include "compute/vulkan/context.h"

namespace hearth::vulkan {

/// The hand-offs of a GPU. A send copies its parcels to main memory, and a receive ends the batch.
/// The calling thread runs the errand as soon as the parcels are there, while the GPU runs the rest
/// of that batch, and then submits the next, which starts by copying the answer. So no kernel waits
/// for the host, and a late host only leaves the GPU idle.
class Courier {
 public:
  explicit Courier(Runtime& runtime) : runtime_(runtime) {}

  std::unique_ptr<HandOff> prepare(Errand errand);
  /// Once the queue is empty: throws the first failure since the last call.
  void report();

 private:
  class Prepared;

  Runtime& runtime_;
  std::exception_ptr failure_;
};

}  // namespace hearth::vulkan
