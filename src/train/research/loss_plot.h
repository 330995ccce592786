#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace hearth::train {

struct LossPoint {
  int64_t step;
  double loss;
};

/// A standalone SVG of the loss, raw and smoothed, whose size does not grow with the run's length.
/// The points are in order of step. A loss that is not finite is marked along the top.
std::string loss_plot_svg(std::span<const LossPoint> points, std::string_view title);

}  // namespace hearth::train
