#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "models/architecture.h"

namespace hearth {

/// How often a model's experts were picked when it last ran, in picks a token. Caches start from
/// it. docs/memory.md describes its file.
class Profile {
 public:
  /// One that knows nothing, and has all rates at 0.
  explicit Profile(const Manifest& manifest);
  /// It knows nothing unless the folder has a sound file for this model.
  Profile(const Model& model, const std::filesystem::path& folder);

  bool is_known() const;
  std::span<float> rates(int layer);
  std::span<const float> rates(int layer) const;
  /// Throws if it cannot.
  void save() const;

 private:
  std::filesystem::path path_;
  int layers_;
  size_t experts_;
  std::vector<float> rates_;
};

}  // namespace hearth
