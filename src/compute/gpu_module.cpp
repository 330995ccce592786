#include "compute/gpu_module.h"

#include <array>
#include <atomic>

#include "base/module.h"
#include "base/strings.h"
#include "base/system.h"

namespace hearth {
namespace {

constexpr std::array<std::string_view, 3> module_endings{"", "-train", "-amica"};
constexpr std::array<std::string_view, 3> function_endings{"", "_training", "_amica"};

std::array<std::atomic<bool>, gpu_back_ends.size()> has_loaded_for_inference;

const GpuBackEnd& back_end_named(std::string_view name) {
  const GpuBackEnd* gpu = find_gpu_back_end(name);
  if (gpu == nullptr) fail("there is no GPU back end called '{}'", name);
  return *gpu;
}

std::optional<std::filesystem::path> find_gpu_module(std::string_view back_end, GpuJob job) {
  return find_module(
      fmt::format("libhearth-{}{}.so", back_end, module_endings.at(static_cast<size_t>(job))));
}

/// Every command says it on a machine with no GPU, so what to install is left for those who ask.
std::string why_on_the_cpu(std::vector<std::string> causes) {
  bool lacks_a_driver = false;
  for (std::string& cause : causes) {
    const size_t advice = cause.find("; install ");
    if (advice == std::string::npos) continue;
    cause.resize(advice);
    lacks_a_driver = true;
  }
  return fmt::format("using the CPU: {}{}", join(causes, "; and "),
                     lacks_a_driver ? " (name a GPU in --device for advice)" : "");
}

}  // namespace

void* gpu_module_function(std::string_view back_end, GpuJob job, std::string_view verb) {
  const GpuBackEnd& gpu = back_end_named(back_end);
  const auto module = find_gpu_module(back_end, job);
  if (!module) {
    fail(
        "this build of Hearth has no {} back end; use --device cpu, or install {} and run "
        "scripts/build in a checkout",
        back_end, gpu.needs_to_build);
  }
  const std::string name =
      fmt::format("hearth_{}_{}{}", verb, back_end, function_endings.at(static_cast<size_t>(job)));
  try {
    void* function = load_function(*module, name.c_str());
    if (job == GpuJob::Inference) has_loaded_for_inference.at(&gpu - gpu_back_ends.data()) = true;
    return function;
  } catch (const Error& error) {
    const std::string_view cause = error.what();
    if (gpu.library.empty() || cause.find(gpu.library) == std::string_view::npos) throw;
    fail("{}", gpu.without_library);
  }
}

std::vector<std::string> automatic_back_ends() {
  if (environment("HEARTH_ISA")) return {};
  std::vector<std::string> names;
  for (const GpuBackEnd& gpu : gpu_back_ends) {
    if (find_gpu_module(gpu.name, GpuJob::Inference)) names.emplace_back(gpu.name);
  }
  return names;
}

int count_gpus(std::string_view back_end, ChosenBy chosen_by) {
  auto* count = reinterpret_cast<int (*)(const char*, ChosenBy)>(
      gpu_module_function(back_end, GpuJob::Inference, "count"));
  return count(std::string(version()).c_str(), chosen_by);
}

void release_gpus() {
  for (size_t i = 0; i < gpu_back_ends.size(); ++i) {
    const GpuBackEnd& gpu = gpu_back_ends[i];
    if (gpu.keeps_memory && has_loaded_for_inference[i])
      reinterpret_cast<void (*)()>(gpu_module_function(gpu.name, GpuJob::Inference, "release"))();
  }
}

bool try_back_ends(const std::vector<std::string>& back_ends, Progress& progress,
                   const std::function<void(const std::string&)>& open) {
  std::vector<std::string> causes;
  for (const std::string& back_end : back_ends) {
    try {
      open(back_end);
      if (!causes.empty())
        progress.note(
            fmt::format("not using {}: {}", back_end_named(back_ends[0]).title, causes[0]));
      return true;
    } catch (const Error& error) {
      causes.emplace_back(error.what());
    }
  }
  if (!causes.empty()) progress.note(why_on_the_cpu(causes));
  return false;
}

}  // namespace hearth
