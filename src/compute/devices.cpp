#include "compute/devices.h"

#include "base/machine.h"
#include "base/system.h"
#include "compute/cpu/device.h"
#include "compute/cpu/instruction_sets.h"
#include "compute/gpu_module.h"
#include "compute/reference/device.h"

namespace hearth {

std::vector<std::string> device_names() {
  std::vector<std::string> names{"auto", "cpu"};
  for (const GpuBackEnd& gpu : gpu_back_ends) names.emplace_back(gpu.name);
  names.emplace_back("reference");
  return names;
}

std::unique_ptr<Device> open_device(const DeviceOptions& options, Progress& progress) {
  if (options.name == "reference") return reference::make_device();
  DeviceOptions settled = options;
  if (settled.threads <= 0) settled.threads = usable_cores();
  if (auto gpu = open_on_gpu<Device>(GpuJob::Inference, settled, progress)) return gpu;
  return cpu::make_device(cpu::choose_kernels(environment("HEARTH_ISA")), settled.precision,
                          settled.threads);
}

std::unique_ptr<Device> open_device(const DeviceOptions& options) {
  Progress silent;
  return open_device(options, silent);
}

}  // namespace hearth
