#include "compute/selftest/demands.h"

#include <algorithm>
#include <cmath>

#include "compute/selftest/selftest.h"

namespace hearth::selftest {

void demand(bool holds, std::string_view fault) {
  if (!holds) throw UnmetDemand(std::string(fault));
}

void demand_finite(const std::vector<float>& result) {
  demand(!result.empty(), "a result is empty");
  demand(std::ranges::all_of(result, [](float x) { return std::isfinite(x); }),
         "a result is not finite");
}

void demand_identical(const std::vector<float>& a, const std::vector<float>& b,
                      std::string_view difference) {
  demand_finite(a);
  demand(std::ranges::equal(std::as_bytes(std::span(a)), std::as_bytes(std::span(b))),
         fmt::format("a result depends on {}", difference));
}

void demand_near(const std::vector<float>& expected, const std::vector<float>& actual,
                 double tolerance, std::string_view fault) {
  demand_finite(actual);
  const double error =
      expected.size() == actual.size() ? relative_error({expected}, {actual}) : INFINITY;
  demand(error <= tolerance, fmt::format("{}: off by {:.1e}", fault, error));
}

}  // namespace hearth::selftest
