#pragma once

#include <span>
#include <string_view>

#include "models/manifest.h"

namespace hearth {

/// A file type such as Q4_K_M: a rule that gives each tensor its weight type. The rules follow
/// llama.cpp's, so that a name means a file of the same size and quality in both.
struct Mix {
  std::string_view name;  // in lower case
  int file_type;          // general.file_type
  DType base;
  /// For the value and down projections of about half the layers, if it differs from `base`.
  DType sensitive = base;

  DType type_of(const WeightEntry& weight, const Manifest& manifest) const;
};

std::span<const Mix> all_mixes();

}  // namespace hearth
