#pragma once

#include <string>

#include "amica/fit/fit.h"
#include "base/file.h"

namespace hearth::amica {

/// How a fit went.
struct Summary {
  int channels = 0, rank = 0, models = 0;  // the rank is the number of components
  int64_t samples = 0, rejected = 0;
  int iterations = 0;
  std::string stop;  // the keyword of the rule that ended it, or "interrupted"
  double log_likelihood = 0;
  uint64_t seed = 0;
  std::string device;

  bool was_interrupted() const { return stop == "interrupted"; }
  std::string sentence() const;

  /// Under the names that JSON has for them.
  static void for_each_field(auto& summary, const auto& visit) {
    visit("channels", summary.channels);
    visit("rank", summary.rank);
    visit("models", summary.models);
    visit("samples", summary.samples);
    visit("rejected", summary.rejected);
    visit("iterations", summary.iterations);
    visit("stop", summary.stop);
    visit("log_likelihood", summary.log_likelihood);
    visit("seed", summary.seed);
    visit("device", summary.device);
  }
};

Summary summarize(const Fit& fit, const Settings& settings, int64_t samples);

void write_summary(const fs::path& path, const Summary& summary);
Summary read_summary(const fs::path& path);

}  // namespace hearth::amica
