#pragma once

#include <array>

#include "compute/operations.h"

namespace hearth::speculation {

/// Learns what a decoding step takes with each number of rows, from the steps that are run anyway.
/// Whatever a row costs is thereby counted, such as the experts that only it misses.
///
/// All steps get slower or faster together, as a text grows or the machine is busy, and only one
/// size is seen at a time. So this is a Kalman filter over logarithms: that of one row's time,
/// which wanders quickly, and that of what each further row multiplies it by, which wanders slowly.
class StepCosts {
 public:
  StepCosts();

  void record(int rows, double seconds);
  /// Says that the next step may be unlike the last for another reason than its rows.
  void expect_a_jump();

  /// False until a step has been timed.
  bool are_known() const { return last_rows_ > 0; }
  double seconds(int rows) const;
  /// The standard deviation of the logarithm of that over the last step's.
  double doubt(int rows) const;

 private:
  using Vector = std::array<double, max_decoding_rows>;

  void let_time_pass();

  Vector logs_{};
  std::array<Vector, max_decoding_rows> covariance_{};
  std::array<bool, max_decoding_rows + 1> has_run_{};
  int last_rows_ = 0;
};

}  // namespace hearth::speculation
