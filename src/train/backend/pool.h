#pragma once

#include <map>

#include "train/backend/backend.h"

namespace hearth::train {

/// A matrix that keeps its memory alive.
struct Tensor : Matrix {
  std::shared_ptr<void> memory;
};

/// Hands out a back end's memory, and keeps what comes back for the next request of that size.
/// Every step asks for the same sizes, so only the first allocates. The queue runs in order, so a
/// tensor may be dropped while operations on it still wait. The pool must outlive its tensors.
class Pool {
 public:
  explicit Pool(Backend& backend) : backend_(backend) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  Backend& backend() const { return backend_; }
  Tensor take(int rows, int columns, Item item = Item::Activation);
  Tensor zeros(int rows, int columns, Item item);
  /// All that has been allocated.
  uint64_t bytes() const { return bytes_; }

 private:
  Backend& backend_;
  std::map<size_t, std::vector<std::shared_ptr<void>>> idle_;
  uint64_t bytes_ = 0;
};

}  // namespace hearth::train
