#pragma once

#include <span>
#include <string_view>

namespace hearth::train {

enum class Verdict { Keep, Discard, TooClose, Crash };

std::string_view verdict_name(Verdict verdict);

double mean_score(std::span<const double> scores);

/// How much the seed alone moves a score, pooled over sets of runs that differ in nothing else.
class SeedNoise {
 public:
  void add(std::span<const double> scores);
  double deviation() const;
  /// What the means of two sets of runs differ by, by chance, in one case of twenty.
  double margin(size_t runs, size_t other_runs) const;

 private:
  double squares_ = 0;
  size_t degrees_of_freedom_ = 0;
};

struct Comparison {
  Verdict verdict;
  double gain;  // positive if the trial is better
  double margin;
};

/// Student's test of a trial's scores against the best so far. Lower is better.
Comparison compare_scores(std::span<const double> trial, std::span<const double> best,
                          SeedNoise noise);

}  // namespace hearth::train
