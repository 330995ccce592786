#pragma once

#include <functional>
#include <string_view>

#include "base/error.h"
#include "base/version.h"
#include "compute/devices.h"

// Each GPU back end has a module for each job, which is loaded at run time. So Hearth starts
// without their libraries, and a command loads only what it needs.

namespace hearth {

enum class GpuJob { Inference, Training, Amica };

/// The function `hearth_VERB_BACKEND` of that job's module, with `_training` or `_amica` after it.
/// It takes the caller's version first. Throws an Error if the module is absent or cannot load.
void* gpu_module_function(std::string_view back_end, GpuJob job, std::string_view verb);

/// Calls a module's entry, which throws an Error that says why no GPU can serve.
template <class Result, class... Arguments>
std::unique_ptr<Result> open_in_module(std::string_view back_end, GpuJob job,
                                       const Arguments&... arguments) {
  auto* open = reinterpret_cast<Result* (*)(const char*, const Arguments&...)>(
      gpu_module_function(back_end, job, "open"));
  return std::unique_ptr<Result>(open(std::string(version()).c_str(), arguments...));
}

/// Calls `open` with the name of each of `back_ends` until it does not throw an Error. If all do,
/// it tells `progress` why the CPU is used, and returns false.
bool try_back_ends(const std::vector<std::string>& back_ends, Progress& progress,
                   const std::function<void(const std::string&)>& open);

/// Opens a job on the GPU that `options` names, or with "auto" on the first real one that can
/// serve. Null leaves it to the CPU.
template <class Result, class... Arguments>
std::unique_ptr<Result> open_on_gpu(GpuJob job, DeviceOptions options, Progress& progress,
                                    const Arguments&... first_arguments) {
  if (names_gpu(options))
    return open_in_module<Result>(options.name, job, first_arguments..., options);
  if (options.name == "cpu") return nullptr;
  if (options.name != "auto") fail("there is no device called '{}'", options.name);
  std::unique_ptr<Result> opened;
  try_back_ends(automatic_back_ends(), progress, [&](const std::string& back_end) {
    options.name = back_end;
    if (find_gpu_back_end(back_end)->may_be_imitated) count_gpus(back_end, ChosenBy::Auto);
    opened = open_in_module<Result>(back_end, job, first_arguments..., options);
  });
  return opened;
}

/// For a module's entries, whose other arguments mean nothing across releases.
inline void require_same_build(std::string_view module, std::string_view callers_version) {
  if (callers_version == version()) return;
  fail("{} belongs to Hearth {}; build or install it again", module, version());
}

}  // namespace hearth
