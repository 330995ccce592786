#pragma once

#include "amica/fit/expectation.h"

// From an E-step's sums to the next model.

namespace hearth::amica {

struct Direction {
  MatrixXd step;            // A becomes A - lrate * step
  bool is_newtons = false;  // for every model
  double norm = 0;
};

Direction find_direction(const Decomposition& model, const Expectation& sums, bool tries_newton,
                         ThreadPool& threads);

/// gm and c, and each source's mixture.
void update_shares_and_densities(Decomposition& model, const Expectation& sums,
                                 const Settings& settings, double rholrate);

/// Gives each column of A unit length, and scales its density to match.
void rescale(Decomposition& model);

/// Extended Infomax: each source takes the family that its kurtosis calls for.
void choose_families(Decomposition& model, const Expectation& sums);

/// Makes components of different models one where their scalp maps agree. Returns how many.
int merge_components(Decomposition& model, const MatrixXd& sphere_maps, double least_cosine);

}  // namespace hearth::amica
