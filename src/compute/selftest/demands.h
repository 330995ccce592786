#pragma once

#include <string_view>
#include <vector>

#include "base/error.h"

// What a check can ask of its own results, so that it does not rest on the reference alone. The
// reference must meet the same demands.

namespace hearth::selftest {

class UnmetDemand : public Error {
 public:
  using Error::Error;
};

/// Throws UnmetDemand with `fault` unless it holds.
void demand(bool holds, std::string_view fault);

/// There is at least one item, and all are finite. The two below demand this too.
void demand_finite(const std::vector<float>& result);

/// Bit for bit. `difference` names what differed in the making of the two.
void demand_identical(const std::vector<float>& a, const std::vector<float>& b,
                      std::string_view difference);

/// Within `tolerance` of the largest expected magnitude.
void demand_near(const std::vector<float>& expected, const std::vector<float>& actual,
                 double tolerance, std::string_view fault);

}  // namespace hearth::selftest
