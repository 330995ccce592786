#pragma once

#include "compute/cpu/kernels/panel.h"

namespace hearth::cpu::HEARTH_ISA {

/// Asks for the weights of the next panel while this one is multiplied. It goes a few lines at a
/// time, since a burst overflows the queue of misses, and the rest of it is dropped.
class NextPanel {
 public:
  /// All is asked for within `steps` calls of step().
  HEARTH_INLINE NextPanel(const Product& p, Extent extent, int steps)
      : weights_(p.weights),
        row_bytes_(p.row_bytes),
        reach_(p.row_bytes * extent.count / p.in.width + cache_line - 1),
        row_(extent.row * p.row_bytes + p.row_bytes * extent.first / p.in.width),
        left_(panel_rows * divide_up(static_cast<int>(reach_), cache_line)),
        per_step_(divide_up(left_, steps)) {}

  HEARTH_INLINE void step() {
    if (left_ <= 0) return;
    left_ -= per_step_;
    for (int i = 0; i < per_step_; ++i) {
      prefetch(weights_, row_ + in_row_);
      in_row_ += cache_line;
      if (in_row_ < reach_) continue;
      row_ += row_bytes_;
      in_row_ = 0;
    }
  }

 private:
  const std::byte* weights_;
  size_t row_bytes_;
  size_t reach_;
  size_t row_;
  size_t in_row_ = 0;
  int left_;  // of lines
  int per_step_;
};

}  // namespace hearth::cpu::HEARTH_ISA
