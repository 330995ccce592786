#pragma once

#include "base/progress.h"
#include "compute/device.h"
#include "models/manifest.h"
#include "tiers/miss_costs.h"

namespace hearth::tiers {

/// Times the bus, and then the CPU while the bus is busy, on about 1 GiB of a model's experts where
/// they are mapped: both depend on the pages that hold them. It takes a second or two.
MissCosts measure_misses(const Manifest& manifest, Device& gpu, Device& cpu, Progress& progress);

}  // namespace hearth::tiers
