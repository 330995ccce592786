#pragma once

#include "base/file.h"

namespace hearth {

/// With those above it, unless it is there.
inline void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail_on_file("make the folder", folder, error.value());
}

}  // namespace hearth
