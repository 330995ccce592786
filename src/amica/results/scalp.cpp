#include "amica/results/scalp.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

namespace hearth::amica {
namespace {

constexpr double right_angle = std::numbers::pi / 2;
constexpr int spline_terms = 30;
constexpr double spline_smoothing = 1e-5;

/// Of order 3, which overshoots less than 4 between sparse electrodes.
double spline_between(const std::array<double, 3>& a, const std::array<double, 3>& b) {
  const double cosine = a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
  double sum = 0, before = 1, legendre = cosine;
  for (int n = 1; n <= spline_terms; ++n) {
    const double degree = n * (n + 1);
    sum += (2 * n + 1) / (degree * degree * degree) * legendre;
    before = std::exchange(legendre, ((2 * n + 1) * cosine * legendre - n * before) / (n + 1));
  }
  return sum;
}

}  // namespace

Scalp::Scalp(const std::vector<Channel>& channels) : rim_angle_(right_angle) {
  for (int i = 0; i < std::ssize(channels); ++i) {
    const auto [x, y, z] = channels[i].position.value_or(std::array<double, 3>{});
    const double length = std::hypot(x, y, z);
    if (!std::isnormal(length)) continue;
    placed_.push_back(i);
    directions_.push_back({x / length, y / length, z / length});
    rim_angle_ = std::max(rim_angle_, 1.03 * std::acos(z / length));
  }
}

double Scalp::equator_radius() const {
  return right_angle / rim_angle_;
}

std::vector<Scalp::Point> Scalp::electrodes() const {
  std::vector<Point> points;
  for (const auto& [x, y, z] : directions_) {
    const double radius = std::acos(z) / rim_angle_, azimuth = std::atan2(y, x);
    points.push_back({-radius * std::sin(azimuth), -radius * std::cos(azimuth)});
  }
  return points;
}

Matrix Scalp::interpolate(const Matrix& maps) const {
  // The last unknown is a constant, and the last equation makes the weights sum to 0.
  const int64_t count = std::ssize(directions_);
  Matrix system(count + 1, count + 1), known(count + 1, maps.columns),
      basis(int64_t{pixels} * pixels, count + 1);
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = 0; j < count; ++j)
      system(i, j) = spline_between(directions_[i], directions_[j]);
    system(i, i) += spline_smoothing;
    system(i, count) = system(count, i) = 1;
    for (int64_t k = 0; k < maps.columns; ++k) known(i, k) = maps(placed_[i], k);
  }
  for (int pixel = 0; pixel < basis.rows; ++pixel) {
    const auto [row, column] = std::div(pixel, pixels);
    const double right = (2 * column + 1.0) / pixels - 1, down = (2 * row + 1.0) / pixels - 1;
    const double radius = std::hypot(right, down), angle = std::min(radius, 1.0) * rim_angle_;
    const std::array direction{-down / radius * std::sin(angle), -right / radius * std::sin(angle),
                               std::cos(angle)};
    for (int64_t i = 0; i < count; ++i) basis(pixel, i) = spline_between(direction, directions_[i]);
    basis(pixel, count) = 1;
  }
  return basis * (pseudo_inverse(system) * known);
}

}  // namespace hearth::amica
