#pragma once

#include <vector>

#include "engine/state_memory.h"
#include "engine/working_memory.h"

namespace hearth {

/// Gives each row of a draft head the model's hidden state at the position before it. For a
/// sequence's first row in a step, that comes from its cell. So it is forked, rewound and saved
/// with the rest of the state.
class HiddenStates {
 public:
  /// All three must outlive it, and the manifest has a draft head.
  HiddenStates(const Manifest& manifest, Device& device, const StateMemory& state,
               const WorkingMemory& working);

  /// Where a step leaves its rows' own states.
  Rows of_rows(int count) const { return {states_ + width_, count, width_}; }
  /// Those that the head reads, after shift() or recall().
  Rows before_rows(int count) const { return {states_, count, width_}; }

  // Each of these takes an entry for every row.

  /// Exchanges states between a step's rows and their cells.
  void shift(std::span<const CellUse> uses) const;
  /// Each row is another sequence, and gets its last state.
  void recall(std::span<const CellUse> uses) const;

  /// Makes the last of a cell's kept rows its settled one.
  void settle(const CellUse& use) const;

 private:
  Array<float> in_cell(int cell, int row) const;
  Array<float> in_step(size_t row) const { return states_ + row * width_; }
  void recall(const CellUse& use, size_t row) const;
  void copy(Array<float> from, Array<float> to, size_t rows) const;

  Device& device_;
  int width_;
  size_t cell_floats_;
  Array<float> cells_, states_;
  std::vector<float> zeros_;
};

}  // namespace hearth
