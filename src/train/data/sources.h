#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/progress.h"
#include "train/data/corpus.h"

namespace hearth::train {

enum class DataFormat { Text, JsonLines, Parquet, Tokens };

struct DataFile {
  std::filesystem::path path;
  DataFormat format;
  uint64_t size;
  bool from_folder;  // so it may be passed over if it holds no text
};

/// The files of each split, all of one format. With none for validation, a part is held out.
struct DataFiles {
  std::vector<DataFile> training, validation;
};

/// Finds the files that the settings name, and downloads those that are on the hub.
DataFiles find_data_files(const DataSettings& settings, Progress& progress);

uint64_t total_size(std::span<const DataFile> files);

}  // namespace hearth::train
