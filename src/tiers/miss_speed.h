#pragma once

#include "base/progress.h"
#include "compute/device.h"
#include "models/manifest.h"
#include "tiers/miss_costs.h"

namespace hearth::tiers {

/// Times the bus, and then the CPU while the bus is busy, on the model's own experts. It takes
/// about a second.
MissCosts measure_misses(const Manifest& manifest, Device& gpu, Device& cpu, Progress& progress);

}  // namespace hearth::tiers
