#pragma once

#include "amica/recordings/recording.h"
#include "amica/results/matrix.h"

namespace hearth::amica {

/// The head from above, nose up, in a disc of radius 1 that reaches the lowest electrode. The
/// distance from the centre grows with the angle from the top of the head.
class Scalp {
 public:
  static constexpr int pixels = 64;  // across
  struct Point {
    double right, down;
  };

  /// Leaves out the channels that have no position.
  explicit Scalp(const std::vector<Channel>& channels);

  bool has_enough_positions() const { return directions_.size() >= 4; }
  double equator_radius() const;
  std::vector<Point> electrodes() const;

  /// For each column of values at the channels, a column of pixels, row by row from the top left.
  /// It uses the spherical splines of Perrin and others (1989).
  Matrix interpolate(const Matrix& maps) const;

 private:
  std::vector<int> placed_;  // among the channels
  std::vector<std::array<double, 3>> directions_;
  double rim_angle_;
};

}  // namespace hearth::amica
