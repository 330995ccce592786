#include "base/module.h"

#include <dlfcn.h>

#include "base/error.h"
#include "base/native.h"

namespace hearth {

std::optional<std::filesystem::path> find_module(std::string_view file_name) {
  std::error_code ignored;
  std::filesystem::path folder = native::program_file().parent_path();
  if (folder.filename() == "tests") folder = folder.parent_path();
  if (folder.empty() || !std::filesystem::exists(folder / file_name, ignored)) return std::nullopt;
  return folder / file_name;
}

bool can_load(const std::filesystem::path& module) {
  return ::dlopen(module.c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr;
}

void* load_function(const std::filesystem::path& module, const char* name) {
  void* handle = ::dlopen(module.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* function = handle != nullptr ? ::dlsym(handle, name) : nullptr;
  if (function == nullptr)
    fail("cannot load {} ({}); build it again", module.string(), ::dlerror());
  return function;
}

}  // namespace hearth
