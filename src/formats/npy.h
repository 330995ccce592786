#pragma once

#include <cstdint>
#include <span>

#include "base/file.h"

namespace hearth {

/// Writes a float32 matrix as a NumPy .npy file. Nothing appears under its name before commit().
class NpyWriter {
 public:
  /// Checks that the disk has room, then writes the header.
  NpyWriter(const fs::path& path, int64_t rows, int64_t columns);

  /// Takes the values row after row, in pieces of any size.
  void append(std::span<const float> values);
  /// Throws unless all the values have been appended.
  void commit();

 private:
  fs::path path_;
  AtomicFile file_;
  uint64_t values_left_ = 0;
};

}  // namespace hearth
