#include "compute/devices.h"

#include "base/error.h"
#include "base/machine.h"
#include "base/system.h"
#include "compute/cpu/device.h"
#include "compute/cpu/instruction_sets.h"
#include "compute/reference/device.h"

namespace hearth {

std::vector<std::string> device_names() {
  return {"auto", "cpu", "cuda", "vulkan", "reference"};
}

std::unique_ptr<Device> open_device(const DeviceOptions& options) {
  if (options.name == "reference") return reference::make_device();
  if (options.name != "auto" && options.name != "cpu") {
    fail("this build of Hearth has no {} back end; use --device cpu", options.name);
  }
  return cpu::make_device(cpu::choose_kernels(environment("HEARTH_ISA")), options.precision,
                          options.threads > 0 ? options.threads : usable_cores());
}

}  // namespace hearth
