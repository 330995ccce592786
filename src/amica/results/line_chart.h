#pragma once

#include <span>
#include <string>

namespace hearth::amica {

struct LineChart {
  int width, height;  // in pixels
  int margin;         // on the left, for the numbers
  double first_x, x_step;
  std::string x_label;

  /// An <svg> element, with ticks at round numbers.
  std::string draw(std::span<const double> values) const;
};

}  // namespace hearth::amica
