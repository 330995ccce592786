#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/file.h"
#include "hub/resolve.h"

namespace hearth::cli {

/// The --help line for a MODEL argument.
extern const char* const model_help;

/// The GGUF file or the folder that MODEL names, downloaded with a progress bar if need be.
std::filesystem::path locate_model(const std::string& model,
                                   hub::Need need = hub::Need::Everything);

/// The model that MODEL names, or if it is not downloaded, temporary files with only its headers.
class ModelHeaders {
 public:
  explicit ModelHeaders(const std::string& model);

  const std::filesystem::path& path() const { return path_; }
  bool is_downloaded() const { return !previews_; }

 private:
  std::optional<TemporaryFolder> previews_;
  std::filesystem::path path_;
};

}  // namespace hearth::cli
