#pragma once

#include <filesystem>
#include <string>

#include "formats/metadata.h"
#include "formats/tensor.h"
#include "text/vocabulary.h"

namespace hearth {

/// A model on disk, of which only the headers have been read.
///
/// Hearth thinks in GGUF's terms. A Hugging Face folder's configuration is translated into GGUF's
/// keys here, and its tensors are found by their GGUF names in ManifestBuilder.
struct Checkpoint {
  std::filesystem::path path;
  bool is_folder = false;
  std::string architecture;
  Metadata metadata;
  TensorTable tensors;  // under their names in the files
  /// A folder's "mtp.*", which join the others only in a Model that includes its draft head.
  TensorTable draft_tensors;
  std::filesystem::path draft_file;  // if the draft head among `tensors` is from a file of its own

  /// Opens a GGUF file or a Hugging Face folder.
  static Checkpoint open(const std::filesystem::path& path);

  Vocabulary vocabulary() const;
  /// Whether any tensor's name starts with this.
  bool has_tensors_under(std::string_view prefix) const;

  /// Makes a setting of a tensor that is a list of integers. False if there is no such tensor.
  bool move_into_settings(std::string_view tensor, std::string_view setting, Metadata::Type type,
                          int64_t most_items);

  /// The GGUF key of one of the architecture's settings: "block_count" gives "llama.block_count".
  std::string key(std::string_view setting) const {
    return architecture + "." + std::string(setting);
  }
};

}  // namespace hearth
