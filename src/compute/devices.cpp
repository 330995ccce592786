#include "compute/devices.h"

#include "base/error.h"
#include "base/machine.h"
#include "base/module.h"
#include "base/system.h"
#include "base/version.h"
#include "compute/cpu/device.h"
#include "compute/cpu/instruction_sets.h"
#include "compute/cuda/module.h"
#include "compute/gpu_module.h"
#include "compute/reference/device.h"
#include "compute/vulkan/module.h"

namespace hearth {
namespace {

template <class Function>
Function* cuda_entry(const char* name) {
  return gpu_module_entry<Function>(cuda::module_name, name, "has no cuda back end");
}

int threads_for(const DeviceOptions& options) {
  return options.threads > 0 ? options.threads : usable_cores();
}

std::unique_ptr<Device> open_cuda(DeviceOptions options) {
  options.threads = threads_for(options);
  auto* open = cuda_entry<cuda::Entry>(cuda::entry_name);
  return std::unique_ptr<Device>(open(std::string(version()).c_str(), options));
}

}  // namespace

std::vector<std::string> device_names() {
  return {"auto", "cpu", "cuda", "vulkan", "reference"};
}

bool auto_tries_gpus() {
  return !environment("HEARTH_ISA") && find_module(cuda::module_name);
}

int count_gpus() {
  return cuda_entry<cuda::CountEntry>(cuda::count_entry_name)(std::string(version()).c_str());
}

void release_gpus() {
  cuda_entry<cuda::ReleaseEntry>(cuda::release_entry_name)();
}

std::unique_ptr<Device> open_device(const DeviceOptions& options, Progress& progress) {
  if (options.name == "reference") return reference::make_device();
  if (options.name == "cuda") return open_cuda(options);
  if (options.name == "vulkan") {
    auto* open = gpu_module_entry<cuda::Entry>(vulkan::module_name, vulkan::entry_name,
                                               "has no vulkan back end");
    return std::unique_ptr<Device>(open(std::string(version()).c_str(), options));
  }
  if (options.name != "auto" && options.name != "cpu") {
    fail("this build of Hearth has no {} back end; use --device cpu", options.name);
  }
  if (options.name == "auto" && auto_tries_gpus()) {
    try {
      return open_cuda(options);
    } catch (const Error& error) {
      progress.note(fmt::format("using the CPU: {}", error.what()));
    }
  }
  return cpu::make_device(cpu::choose_kernels(environment("HEARTH_ISA")), options.precision,
                          threads_for(options));
}

std::unique_ptr<Device> open_device(const DeviceOptions& options) {
  Progress silent;
  return open_device(options, silent);
}

}  // namespace hearth
