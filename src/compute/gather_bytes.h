#pragma once

#include <algorithm>

#include "base/arithmetic.h"
#include "base/file.h"
#include "base/thread_pool.h"
#include "formats/tensor.h"

// How GPU back ends read weights. They are modules, so it is all in this header.

namespace hearth {

/// Copies bytes from `first` on of a tensor's matrices, taken as one run. No page of a file is
/// mapped by it.
inline void gather_bytes(const Tensor& tensor, size_t first, std::span<std::byte> to) {
  const size_t matrix_bytes = tensor.row_bytes() * tensor.shape.rows;
  while (!to.empty()) {
    const Region& matrix = tensor.matrices[first / matrix_bytes];
    const auto rest = matrix.bytes().subspan(first % matrix_bytes);
    const auto part = rest.first(std::min(rest.size(), to.size()));
    if (matrix.file() != nullptr) {
      matrix.file()->read(part, to.data());
    } else {
      std::ranges::copy(part, to.begin());
    }
    to = to.subspan(part.size());
    first += part.size();
  }
}

/// One thread could fill neither the bus nor a fast disk's queue.
inline void gather_bytes(const Tensor& tensor, size_t first, std::span<std::byte> to,
                         ThreadPool& pool) {
  constexpr size_t task_bytes = 1 << 19;
  if (to.size() <= task_bytes) return gather_bytes(tensor, first, to);
  pool.for_each(static_cast<int>(divide_up(to.size(), task_bytes)), [&](int task) {
    const size_t start = task * task_bytes;
    gather_bytes(tensor, first + start, to.subspan(start, std::min(task_bytes, to.size() - start)));
  });
}

}  // namespace hearth
