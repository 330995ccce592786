#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compute/device.h"

namespace hearth {

struct DeviceOptions {
  std::string name = "auto";  // one of device_names()
  Precision precision = Precision::Fast;
  int threads = 0;  // 0 takes one for each usable core
};

std::vector<std::string> device_names();

/// The device that is asked for, or an error. HEARTH_ISA forces the CPU's instruction set.
std::unique_ptr<Device> open_device(const DeviceOptions& options);

}  // namespace hearth
