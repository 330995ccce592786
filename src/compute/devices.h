#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/progress.h"
#include "compute/device.h"
#include "compute/gpu_back_ends.h"

namespace hearth {

struct DeviceOptions {
  std::string name = "auto";  // one of device_names()
  Precision precision = Precision::Fast;
  int threads = 0;  // 0 takes one for each usable core
  int card = 0;     // which of several GPUs
};

std::vector<std::string> device_names();

inline bool names_gpu(const DeviceOptions& options) {
  return find_gpu_back_end(options.name) != nullptr;
}

inline bool lacks_float64(const DeviceOptions& options) {
  const GpuBackEnd* gpu = find_gpu_back_end(options.name);
  return gpu != nullptr && !gpu->has_float64;
}

/// The GPU back ends of this build, in the order in which "auto" tries them. There are none if
/// HEARTH_ISA asks for the CPU.
std::vector<std::string> automatic_back_ends();

/// Only a user may choose software that imitates a GPU, which is slower than the CPU back end, or
/// reach through Vulkan a card that CUDA_VISIBLE_DEVICES may be meant to hide.
enum class ChosenBy { User, Auto };

/// The first cards of a back end, which may share a model: at least 1. Throws an Error that says
/// why there is none.
int count_gpus(std::string_view back_end, ChosenBy chosen_by);
/// Gives back what the driver keeps of each GPU that is no longer open. To open it again then takes
/// a second or so.
void release_gpus();

/// The device that is asked for, or an error. "auto" is the first real GPU that can serve, or else
/// the CPU, and then `progress` is told why. HEARTH_ISA forces the CPU's instruction set.
std::unique_ptr<Device> open_device(const DeviceOptions& options, Progress& progress);
std::unique_ptr<Device> open_device(const DeviceOptions& options);

}  // namespace hearth
