#pragma once

#include "amica/fit/decomposition.h"
#include "amica/results/matrix.h"

namespace hearth::amica {

/// One model as loadmodout15 gives it: the components by falling variance, and maps of length 1.
struct Components {
  double probability = 0;
  Matrix weights;  // n by n
  Matrix sphere;   // n by nx
  Matrix maps;     // nx by n
  std::vector<double> variances;
};

/// The likeliest model is first.
std::vector<Components> sorted_components(const Decomposition& model);

}  // namespace hearth::amica
