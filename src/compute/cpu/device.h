#pragma once

#include <memory>

#include "compute/cpu/kernel_table.h"
#include "compute/device.h"

namespace hearth::cpu {

/// The tuned CPU back end. Weights are used where they are mapped, and a recorded step is one
/// parallel region.
std::unique_ptr<Device> make_device(const Kernels& kernels, Precision precision, int threads);

}  // namespace hearth::cpu
