#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compute/device.h"
#include "models/manifest.h"

namespace hearth {

/// The residual stream and the scratch of one device.
class WorkingMemory {
 public:
  /// If it is `elastic`, it has memory for no more rows than resize() has last said.
  WorkingMemory(const Manifest& manifest, Device& device, int most_rows, bool elastic);

  Array<float> residual() const { return {buffers_.back().get()}; }
  std::span<const std::unique_ptr<Buffer>> scratch() const {
    return std::span(buffers_).first(buffers_.size() - 1);
  }

  int rows() const { return rows_; }
  /// Before it shrinks, it waits for the device, whose own scratch goes too.
  void resize(int rows);

 private:
  Device& device_;
  int rows_;
  std::vector<size_t> row_bytes_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
};

}  // namespace hearth
