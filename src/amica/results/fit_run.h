#pragma once

#include "amica/fit/fit.h"
#include "amica/results/checkpoint.h"
#include "amica/results/folder.h"
#include "amica/results/log.h"

namespace hearth::amica {

/// Takes a fit to its end, or until the log is cancelled, and keeps the folder up to date.
class FitRun {
 public:
  /// With an `identity` it writes checkpoints too.
  FitRun(Fit& fit, int max_iter, const OutputOptions& output, const ResultFolder& folder, Log& log,
         std::optional<FitIdentity> identity = {});

  void run();

 private:
  void save();

  Fit& fit_;
  int max_iter_;
  OutputOptions output_;
  const ResultFolder& folder_;
  Log& log_;
  std::optional<FitIdentity> identity_;
  std::vector<std::vector<double>> step_squares_;  // of each iteration, with write_nd
};

}  // namespace hearth::amica
