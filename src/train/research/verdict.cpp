#include "train/research/verdict.h"

#include <array>
#include <cmath>
#include <numeric>

namespace hearth::train {
namespace {

/// The 97.5th percentile of Student's t. It is large while the noise is known from few runs.
double student_t(size_t degrees_of_freedom) {
  constexpr std::array exact{12.706, 4.303, 3.182, 2.776, 2.571};
  if (degrees_of_freedom <= exact.size()) return exact.at(degrees_of_freedom - 1);
  const auto n = double(degrees_of_freedom);
  return 1.96 + (2.372 + (2.823 + 2.556 / n) / n) / n;  // Fisher's expansion
}

}  // namespace

std::string_view verdict_name(Verdict verdict) {
  constexpr std::array names{"keep", "discard", "too close to call", "crash"};
  return names.at(size_t(verdict));
}

double mean_score(std::span<const double> scores) {
  return std::accumulate(scores.begin(), scores.end(), 0.0) / double(scores.size());
}

void SeedNoise::add(std::span<const double> scores) {
  const double mean = mean_score(scores);
  for (const double score : scores) squares_ += (score - mean) * (score - mean);
  degrees_of_freedom_ += scores.size() - 1;
}

double SeedNoise::deviation() const {
  return std::sqrt(squares_ / double(degrees_of_freedom_));
}

double SeedNoise::margin(size_t runs, size_t other_runs) const {
  return student_t(degrees_of_freedom_) * deviation() *
         std::sqrt(1.0 / double(runs) + 1.0 / double(other_runs));
}

Comparison compare_scores(std::span<const double> trial, std::span<const double> best,
                          SeedNoise noise) {
  const double gain = mean_score(best) - mean_score(trial);
  // An erratic trial has more to prove, but its spread is no excuse for being worse.
  if (gain > 0) noise.add(trial);
  const double margin = noise.margin(trial.size(), best.size());
  if (std::abs(gain) <= margin) return {Verdict::TooClose, gain, margin};
  return {gain > 0 ? Verdict::Keep : Verdict::Discard, gain, margin};
}

}  // namespace hearth::train
