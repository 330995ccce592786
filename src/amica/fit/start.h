#pragma once

#include "amica/fit/sphering.h"

namespace hearth::amica {

/// Fills in all that `start` lacks, and checks the sizes and values of what it has.
Decomposition completed(Decomposition start, const Settings& settings, const Sphering& sphering,
                        int64_t samples, ThreadPool& threads);

/// The columns of A that make up a model.
MatrixXd mixing_of(const MatrixXd& columns, const Decomposition& model, int h);

/// Sets each W from A.
void invert_mixing(Decomposition& model, ThreadPool& threads);

}  // namespace hearth::amica
