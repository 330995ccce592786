#include "compute/selftest/selftest.h"

#include <algorithm>
#include <cmath>

namespace hearth::selftest {

Rig::Table results_on(Device& device, const Check& check, Rig::Weights weights) {
  Rig rig(device, weights);
  check.run(rig);
  return rig.results();
}

double relative_error(const Rig::Table& expected, const Rig::Table& actual) {
  if (expected.empty() || expected.size() != actual.size()) return INFINITY;
  double worst = 0;
  for (size_t row = 0; row < expected.size(); ++row) {
    double difference = 0;
    double size = 0;
    for (size_t i = 0; i < expected[row].size(); ++i) {
      const double want = expected[row][i];
      const double got = actual[row].at(i);
      if (std::isnan(want) != std::isnan(got)) return INFINITY;
      if (std::isinf(want) || std::isinf(got)) return INFINITY;
      if (std::isnan(want)) continue;
      difference = std::max(difference, std::abs(want - got));
      size = std::max(size, std::abs(want));
    }
    if (difference > 0) worst = std::max(worst, difference / size);
  }
  return worst;
}

}  // namespace hearth::selftest
