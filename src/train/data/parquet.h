#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace hearth::train {

/// One top-level column of strings in a Parquet file.
class ParquetColumn {
 public:
  /// Returns false when it wants no more. A null comes as an empty string.
  using Visitor = std::function<bool(std::string_view)>;

  ParquetColumn(const fs::path& path, const std::string& name);

  size_t groups() const { return chunks_.size(); }
  /// Visits the values of a row group in order, and returns false if the visitor did.
  bool read_group(size_t group, const Visitor& visit) const;

 private:
  struct Chunk {
    std::span<const std::byte> pages;
    int64_t codec;
    int64_t values;
  };

  MappedFile file_;
  bool optional_ = false;
  std::vector<Chunk> chunks_;
};

}  // namespace hearth::train
