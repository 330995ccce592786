#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/progress.h"
#include "compute/device.h"

namespace hearth {

struct DeviceOptions {
  std::string name = "auto";  // one of device_names()
  Precision precision = Precision::Fast;
  int threads = 0;  // 0 takes one for each usable core
  int card = 0;     // which of several GPUs
};

std::vector<std::string> device_names();

/// Whether this build has a GPU back end, and HEARTH_ISA does not ask for the CPU.
bool auto_tries_gpus();
/// At least 1. Throws an Error that says why there is none.
int count_gpus();
/// Gives back what the driver keeps of each GPU that is no longer open. To open it again then takes
/// a second or so. Some GPU must have been opened.
void release_gpus();

/// The device that is asked for, or an error. "auto" is CUDA if this build has it and it can serve;
/// if it cannot, `progress` is told why. HEARTH_ISA forces the CPU's instruction set.
std::unique_ptr<Device> open_device(const DeviceOptions& options, Progress& progress);
std::unique_ptr<Device> open_device(const DeviceOptions& options);

}  // namespace hearth
