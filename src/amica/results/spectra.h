#pragma once

#include "amica/recordings/recording.h"
#include "amica/results/matrix.h"

namespace hearth::amica {

struct Spectra {
  double spacing = 0;  // between rows: in Hz, or in cycles a sample if the rate is unknown
  Matrix power;        // a one-sided density, from 0 to half the rate; a column for each source
};

/// Welch's estimate for the sources `unmixing` times the samples. Its Hann windows last about two
/// seconds and cross no epoch's edge; a few hundred are spread over a long recording.
Spectra source_spectra(const Recording& recording, const Matrix& unmixing,
                       const Progress& progress);

}  // namespace hearth::amica
