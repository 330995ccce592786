#pragma once

#include "amica/passes/layout.h"

// The densities, for a CPU's vectors and a GPU's single numbers alike. A Number brings its own
// exp2(), log2(), magnitude(), larger(), with_sign_of() and where_less(), and the includer defines
// HEARTH_NUMERIC, which marks a function as inlined code for its processor.

namespace hearth::amica {

template <class Number>
struct Density {
  Number y;
  Number log_q;  // without its constant
  Number f_over_y;
  Number log_y;  // only of the generalized Gaussian
};

template <class Real, class Number>
HEARTH_NUMERIC Number argument(Number b, Real mu, Real sbeta) {
  const Number y = (b - mu) * sbeta;
  return with_sign_of(y, larger(magnitude(y), Real(least_argument)));
}

/// Since f / y = rho |y|^(rho - 2), it takes one logarithm, one exponential and no division.
template <class Real, class Number>
HEARTH_NUMERIC Density<Number> generalized_gaussian(Number y, Real rho) {
  const Number log_y = log2(magnitude(y));
  constexpr Real log2_e = 1.4426950408889634;
  if (rho == 2) return {y, y * y * -log2_e, y * Real(0) + rho, log_y};
  const Number power = exp2(log_y * (rho - 2));
  return {y, power * (y * y * -log2_e), power * rho, log_y};
}

template <class Real, class Number>
HEARTH_NUMERIC Density<Number> fixed_density(Family family, Number y) {
  constexpr Real log2_e = 1.4426950408889634;
  const Number zero = y * Real(0), half_square = y * y * (log2_e / 2);
  if (family == Family::Gaussian) return {y, zero - half_square, zero + Real(1), zero};

  const Number z = magnitude(y) * Real(family == Family::Logistic ? 0.5 : 1), zz = z * z;
  const Number e = exp2(z * (-2 * log2_e));
  const Number log_cosh = z * log2_e + log2(e + Real(1)) - Real(1);
  // Near 0 the quotient would lose its digits.
  const Number series =
      ((zz * Real(-17. / 315) + Real(2. / 15)) * zz - Real(1. / 3)) * zz + Real(1);
  const Number tanh_over_z =
      where_less(z, Real(0.02), series, (zero + Real(1) - e) / ((e + Real(1)) * z));
  if (family == Family::Logistic) return {y, log_cosh * Real(-2), tanh_over_z * Real(0.5), zero};
  const Real sign = family == Family::SuperGaussian ? 1 : -1;
  return {y, log_cosh * -sign - half_square, tanh_over_z * sign + Real(1), zero};
}

/// Adds a sample to a term's sums, in the order of TermSum, and returns u f.
template <bool Curvature, class Number>
HEARTH_NUMERIC Number add_to_sums(Number* sums, Number u, Number y, Number f_over_y, Number log_y) {
  const Number f = f_over_y * y, uf = u * f, ufy = uf * y;
  sums[0] = sums[0] + u;
  sums[1] = sums[1] + uf;
  sums[2] = sums[2] + u * f_over_y;
  sums[3] = sums[3] + ufy;
  sums[4] = sums[4] + ufy * log_y;
  if constexpr (Curvature) {
    sums[5] = sums[5] + uf * f;
    sums[6] = sums[6] + ufy * (f * y);
  }
  return uf;
}

}  // namespace hearth::amica
