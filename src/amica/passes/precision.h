#pragma once

#include "base/error.h"
#include "compute/devices.h"

namespace hearth::amica {

/// Float64 is refused where a back end lacks it, rather than computed in some other way.
inline void require_precision(const DeviceOptions& device) {
  if (device.precision != Precision::Full || !lacks_float64(device)) return;
  fail(
      "AMICA cannot compute in float64 on {}; use --precision fast, which is float32, or --device "
      "cpu",
      find_gpu_back_end(device.name)->title);
}

}  // namespace hearth::amica
