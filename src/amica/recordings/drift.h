#pragma once

#include "amica/fit/sample_source.h"

namespace hearth::amica {

/// The share of the median channel's variance that lies below about 1 Hz, from a part of the data.
double slow_share_of_variance(const SampleSource& source, double sampling_rate);

}  // namespace hearth::amica
