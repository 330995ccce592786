#include "train/backend/pool.h"

namespace hearth::train {

Tensor Pool::take(int rows, int columns, Item item) {
  const int item_bytes = backend_.item_bytes(item);
  const size_t bytes = size_t{1} * rows * columns * item_bytes;
  auto& idle = idle_[bytes];
  if (idle.empty()) {
    idle.push_back(backend_.allocate(bytes));
    bytes_ += bytes;
  }
  std::shared_ptr<void> block = std::move(idle.back());
  idle.pop_back();
  void* start = block.get();
  const auto give_back = [&idle, block](void*) { idle.push_back(block); };
  return {{reinterpret_cast<uintptr_t>(start), rows, columns, columns, item, item_bytes},
          std::shared_ptr<void>(start, give_back)};
}

Tensor Pool::zeros(int rows, int columns, Item item) {
  Tensor tensor = take(rows, columns, item);
  backend_.run(Clear{tensor});
  return tensor;
}

}  // namespace hearth::train
