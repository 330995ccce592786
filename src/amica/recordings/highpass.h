#pragma once

#include <memory>
#include <span>

#include "amica/fit/sample_source.h"
#include "base/progress.h"

namespace hearth::amica {

/// A Butterworth high-pass of order 4, run forwards and then backwards, so that it shifts no phase.
/// `cutoff` is in cycles a sample. The stretches between `breaks`, which ascend, are filtered each
/// by itself, mirrored at both ends for three periods of the cutoff. This reads `source` twice.
std::unique_ptr<SampleSource> highpass(std::unique_ptr<SampleSource> source, double cutoff,
                                       std::span<const int64_t> breaks, Progress& progress);

}  // namespace hearth::amica
