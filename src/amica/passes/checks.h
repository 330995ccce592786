#pragma once

#include <functional>

#include "amica/passes/passes.h"

// AMICA's conformance suite: a pass through a device's own kernels, against plain float64.

namespace hearth::amica {

struct PassCheck {
  std::string name;
  Layout layout;
  bool mixes_families = false;
};

std::vector<PassCheck> pass_checks();

/// Each kind of sum, and the samples' likelihoods, for a random model. Some samples are rejected.
using PassResults = std::vector<std::vector<double>>;
PassResults results_on(Passes& passes, const PassCheck& check);

/// Of the largest in its kind. Float32 cannot place a sample near a term's centre any better.
constexpr double error_limit(bool is_float32) {
  return is_float32 ? 2e-4 : 1e-11;
}

}  // namespace hearth::amica
