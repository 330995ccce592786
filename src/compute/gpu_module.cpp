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

std::atomic<bool> has_loaded_cuda = false;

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
  const auto module = find_gpu_module(back_end, job);
  if (!module) {
    fail(
        "this build of Hearth has no {} back end; use --device cpu, or install {} and run "
        "scripts/build in a checkout",
        back_end,
        back_end == "cuda" ? "NVIDIA's CUDA toolkit 12 or later" : "glslc and Vulkan's headers");
  }
  const std::string name =
      fmt::format("hearth_{}_{}{}", verb, back_end, function_endings.at(static_cast<size_t>(job)));
  try {
    void* function = load_function(*module, name.c_str());
    if (back_end == "cuda" && job == GpuJob::Inference) has_loaded_cuda = true;
    return function;
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("libvulkan.") == std::string_view::npos) throw;
    fail("Vulkan's loader is missing or damaged; install libvulkan1, or vulkan-loader on macOS");
  }
}

std::vector<std::string> automatic_back_ends() {
  if (environment("HEARTH_ISA")) return {};
  std::vector<std::string> names{"cuda", "vulkan"};
  std::erase_if(names, [](auto& name) { return !find_gpu_module(name, GpuJob::Inference); });
  return names;
}

int count_gpus(std::string_view back_end, ChosenBy chosen_by) {
  auto* count = reinterpret_cast<int (*)(const char*, ChosenBy)>(
      gpu_module_function(back_end, GpuJob::Inference, "count"));
  return count(std::string(version()).c_str(), chosen_by);
}

void release_gpus() {
  // A Vulkan driver keeps nothing of a device that has been closed.
  if (!has_loaded_cuda) return;
  reinterpret_cast<void (*)()>(gpu_module_function("cuda", GpuJob::Inference, "release"))();
}

bool try_back_ends(const std::vector<std::string>& back_ends, Progress& progress,
                   const std::function<void(const std::string&)>& open) {
  std::vector<std::string> causes;
  for (const std::string& back_end : back_ends) {
    try {
      open(back_end);
      if (!causes.empty()) progress.note(fmt::format("not using CUDA: {}", causes[0]));
      return true;
    } catch (const Error& error) {
      causes.emplace_back(error.what());
    }
  }
  if (!causes.empty()) progress.note(why_on_the_cpu(causes));
  return false;
}

}  // namespace hearth
