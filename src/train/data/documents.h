#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/progress.h"
#include "train/data/sources.h"

namespace hearth::train {

struct Document {
  std::string text;           // valid UTF-8, and not empty
  bool starts_group = false;  // is the first of a row group of Parquet
};

/// Returns false when it wants no more.
using DocumentVisitor = std::function<bool(Document)>;

/// Streams the documents of files in order, as a stage of `progress` that is called `label`.
/// Returns notes for the user on what it repaired or passed over.
std::vector<std::string> read_documents(std::span<const DataFile> files, const std::string& field,
                                        std::string_view label, Progress& progress,
                                        const DocumentVisitor& visit);

}  // namespace hearth::train
