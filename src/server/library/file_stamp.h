#pragma once

#include <cstdint>
#include <filesystem>

namespace hearth::server {

/// Changes when a model's files do.
struct FileStamp {
  /// Of a Hugging Face folder, or of a GGUF file with its other parts and its vision tower.
  static FileStamp of(const std::filesystem::path& model);

  std::filesystem::path path;
  uint64_t bytes = 0;
  /// Of all the GGUF files in its folder, since its header may name one that it needs.
  uint64_t bytes_around = 0;
  std::filesystem::file_time_type modified = std::filesystem::file_time_type::min();

  bool operator==(const FileStamp&) const = default;
};

}  // namespace hearth::server
