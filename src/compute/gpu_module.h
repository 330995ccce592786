#pragma once

#include <string_view>

#include "base/error.h"
#include "base/module.h"
#include "base/version.h"

namespace hearth {

/// An entry of one of the modules that nvcc builds. `lack` says what a build without it cannot do.
template <class Function>
Function* gpu_module_entry(std::string_view module_name, const char* name, std::string_view lack) {
  const auto module = find_module(module_name);
  if (!module) {
    fail(
        "this build of Hearth {}; install NVIDIA's CUDA toolkit 12 or later and run scripts/build, "
        "or use --device cpu",
        lack);
  }
  return reinterpret_cast<Function*>(load_function(*module, name));
}

/// For a module's entries, whose other arguments mean nothing across releases.
inline void require_same_build(std::string_view module, std::string_view callers_version) {
  if (callers_version == version()) return;
  fail("{} belongs to Hearth {}; build or install it again", module, version());
}

}  // namespace hearth
