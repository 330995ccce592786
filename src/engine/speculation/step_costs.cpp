#include "engine/speculation/step_costs.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace hearth::speculation {
namespace {

constexpr double usual_row = 0.2;  // as a part of the first

// Standard deviations, in logarithms.
constexpr double step_noise = 0.15;
constexpr double drift_each_step = 0.03;
constexpr double jump = 2;
constexpr double all_rows_alike = 0.8;  // as a part of what is usual
constexpr double each_row_apart = 0.08;
constexpr double row_that_starts_a_tile = 0.3;
constexpr int tile_rows = 4;  // in the kernels for several rows

constexpr double steps_to_forget = 2000;
constexpr double steps_to_forgive = 6000;  // slower, since each needless trial costs a step
constexpr double most_surprise = 3;        // a longer step was probably interrupted

/// What row `index` usually adds to the logarithm.
double usual_increase(int index) {
  return std::log((1 + usual_row * index) / (1 + usual_row * (index - 1)));
}

double first_covariance(int one, int other) {
  const double apart = one == tile_rows ? row_that_starts_a_tile : each_row_apart;
  return all_rows_alike * usual_increase(one) * all_rows_alike * usual_increase(other) +
         (one == other ? apart * apart : 0);
}

}  // namespace

StepCosts::StepCosts() {
  for (int i = 1; i < max_decoding_rows; ++i) {
    logs_[i] = usual_increase(i);
    for (int j = 1; j < max_decoding_rows; ++j) covariance_[i][j] = first_covariance(i, j);
  }
  expect_a_jump();
}

void StepCosts::expect_a_jump() {
  covariance_[0][0] = std::max(covariance_[0][0], jump * jump);
}

// The doubt grows back to what it was at first, and so do the costs of rows that are not being run.
// So those that were once too dear, as beside a cold cache, are tried again.
void StepCosts::let_time_pass() {
  for (int i = 0; i < max_decoding_rows; ++i) {
    if (i >= std::max(last_rows_, 1)) logs_[i] += (usual_increase(i) - logs_[i]) / steps_to_forgive;
    for (int j = 0; j < max_decoding_rows; ++j) {
      const double first = i > 0 && j > 0 ? first_covariance(i, j) : 0;
      covariance_[i][j] += (first - covariance_[i][j]) / steps_to_forget;
    }
  }
  covariance_[0][0] += drift_each_step * drift_each_step;
}

void StepCosts::record(int rows, double seconds) {
  if (!std::exchange(has_run_[rows], true)) return;  // that one was recorded, too
  let_time_pass();
  double surprise = std::log(std::max(seconds, 1e-9) / this->seconds(rows));
  if (std::exchange(last_rows_, rows) == 0) logs_[0] += std::exchange(surprise, 0);

  Vector with_step{};  // the covariance of each logarithm with the step's
  for (int i = 0; i < max_decoding_rows; ++i)
    with_step[i] = std::reduce(covariance_[i].begin(), covariance_[i].begin() + rows);
  const double variance =
      std::reduce(with_step.begin(), with_step.begin() + rows) + step_noise * step_noise;
  const double limit = most_surprise * std::sqrt(variance);
  surprise = std::clamp(surprise, -limit, limit);
  for (int i = 0; i < max_decoding_rows; ++i) {
    logs_[i] += with_step[i] / variance * surprise;
    for (int j = 0; j < max_decoding_rows; ++j)
      covariance_[i][j] -= with_step[i] * with_step[j] / variance;
  }
}

double StepCosts::seconds(int rows) const {
  return std::exp(std::reduce(logs_.begin(), logs_.begin() + rows));
}

double StepCosts::doubt(int rows) const {
  const auto [fewer, more] = std::minmax(rows, last_rows_);
  double variance = 0;
  for (int i = fewer; i < more; ++i)
    variance += std::reduce(covariance_[i].begin() + fewer, covariance_[i].begin() + more);
  return std::sqrt(std::max(variance, 0.0));
}

}  // namespace hearth::speculation
