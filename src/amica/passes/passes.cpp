#include "amica/passes/passes.h"

#include "amica/passes/cpu/passes.h"
#include "amica/passes/cuda/module.h"
#include "base/machine.h"
#include "base/system.h"
#include "base/version.h"
#include "compute/gpu_module.h"

namespace hearth::amica {
namespace {

std::unique_ptr<Passes> open_gpu_passes(const Layout& layout, const DeviceOptions& options) {
  auto* open =
      gpu_module_entry<GpuEntry>(gpu_module_name, gpu_entry_name, "cannot run AMICA on a GPU");
  return std::unique_ptr<Passes>(open(std::string(version()).c_str(), layout, options));
}

/// The rates are those of docs/performance.md. A GPU's own time is small beside its start.
bool repays_a_gpu(const Layout& layout, Precision precision, int threads, int iterations) {
  constexpr double term_seconds = 4e-9, product_seconds = 1e-10, gpu_start = 1,
                   gpu_iteration = 4e-4;
  const double sample_seconds =
      layout.sources * (layout.terms * term_seconds + layout.sources * product_seconds);
  const double on_cpu = static_cast<double>(layout.samples) * layout.models * sample_seconds /
                        threads / (precision == Precision::Full ? 1 : 2);
  return iterations * (on_cpu - gpu_iteration) > gpu_start;
}

}  // namespace

std::unique_ptr<Passes> open_passes(const Layout& layout, const DeviceOptions& options,
                                    int iterations, Progress& progress) {
  if (options.name == "reference") return make_reference_passes(layout);
  if (options.name == "cuda") return open_gpu_passes(layout, options);
  if (options.name == "vulkan") {
    auto* open = gpu_module_entry<GpuEntry>("libhearth-vulkan-amica.so", "hearth_open_vulkan_amica",
                                            "cannot run AMICA on a GPU");
    return std::unique_ptr<Passes>(open(std::string(version()).c_str(), layout, options));
  }
  if (options.name != "auto" && options.name != "cpu")
    fail("this build of Hearth has no {} back end; use --device cpu", options.name);
  const int threads = options.threads > 0 ? options.threads : usable_cores();
  if (options.name == "auto" && auto_tries_gpus() &&
      repays_a_gpu(layout, options.precision, threads, iterations)) {
    try {
      return open_gpu_passes(layout, options);
    } catch (const Error& error) {
      progress.note(fmt::format("using the CPU: {}", error.what()));
    }
  }
  return make_cpu_passes(layout, environment("HEARTH_ISA"), options.precision, threads);
}

}  // namespace hearth::amica
