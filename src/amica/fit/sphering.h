#pragma once

#include "amica/fit/algebra.h"
#include "amica/fit/decomposition.h"
#include "amica/fit/sample_source.h"
#include "amica/fit/settings.h"
#include "amica/passes/passes.h"
#include "base/thread_pool.h"

namespace hearth::amica {

/// The working data are matrix * (sample - mean).
struct Sphering {
  VectorXd mean;
  MatrixXd matrix;  // a row for each component
  MatrixXd maps;    // its pseudo-inverse
  double log_determinant = 0;
  std::vector<double> eigenvalues;  // largest first
};

/// A mean or a sphere in `start` is taken as it is.
Sphering find_sphering(const SampleSource& source, const Settings& settings,
                       const Decomposition& start, ThreadPool& threads, Progress& progress);

void store_sphered(const SampleSource& source, const Sphering& sphering, Passes& passes,
                   ThreadPool& threads, Progress& progress);

}  // namespace hearth::amica
