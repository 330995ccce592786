#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace hearth::selftest {

/// The worst array's max |difference| / max |expected|. It is infinite if either side holds NaN.
inline double worst_error(const std::vector<std::vector<double>>& expected,
                          const std::vector<std::vector<double>>& actual) {
  double worst = 0;
  for (size_t m = 0; m < expected.size(); ++m) {
    double largest = 0, difference = 0;
    for (size_t i = 0; i < expected[m].size(); ++i) {
      if (!std::isfinite(expected[m][i] - actual[m][i])) return INFINITY;
      largest = std::max(largest, std::abs(expected[m][i]));
      difference = std::max(difference, std::abs(expected[m][i] - actual[m][i]));
    }
    if (difference > 0) worst = std::max(worst, difference / largest);
  }
  return worst;
}

}  // namespace hearth::selftest
