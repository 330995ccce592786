#pragma once

#include "base/error.h"
#include "compute/devices.h"

namespace hearth::amica {

/// Apple's GPUs and many of Intel's have no float64, and Vulkan has no exp() or log() for it.
inline void require_float32_for_vulkan(Precision precision) {
  if (precision == Precision::Full) {
    fail(
        "AMICA cannot compute in float64 on Vulkan; use --precision fast, which is float32, or "
        "--device cpu");
  }
}

}  // namespace hearth::amica
