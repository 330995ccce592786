#pragma once

#include <memory>

#include "compute/device.h"

namespace hearth::reference {

/// The back end that all others are checked against. It is slow and plain: float64 loops on one
/// thread. Like a GPU it does nothing until wait(), and its new buffers hold NaN.
std::unique_ptr<Device> make_device();

}  // namespace hearth::reference
