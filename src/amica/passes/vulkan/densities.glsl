#ifndef HEARTH_AMICA_DENSITIES_GLSL
#define HEARTH_AMICA_DENSITIES_GLSL

#include "amica/passes/vulkan/jobs.h"

// amica/passes/densities.h, whose templates GLSL cannot read. Near 1, Vulkan's log2() is good only
// to 2^-21 and not to a few of its result's steps. That is enough, since every logarithm here is an
// exponent or is added to a number of about that coarseness.

const float log2_e = 1.4426950408889634;
const float least_argument = 1e-8;

struct Density {
  float y;
  float log_q;  // without its constant
  float f_over_y;
  float log_y;  // only of the generalized Gaussian
};

float argument(float b, float mu, float sbeta) {
  precise float y = (b - mu) * sbeta;
  return abs(y) < least_argument ? (y < 0 ? -least_argument : least_argument) : y;
}

Density generalized_gaussian(float y, float rho) {
  const float log_y = log2(abs(y));
  const float power = rho == 2 ? 1 : exp2(log_y * (rho - 2));
  return Density(y, power * (y * y * -log2_e), power * rho, log_y);
}

Density fixed_density(int family, float y) {
  const float half_square = y * y * (log2_e / 2);
  if (family == gaussian_family) return Density(y, -half_square, 1, 0);

  const float z = abs(y) * (family == logistic_family ? 0.5 : 1), zz = z * z;
  const float e = exp2(z * (-2 * log2_e));
  const float log_cosh = z * log2_e + log2(e + 1) - 1;
  // Near 0 the quotient would lose its digits.
  const float series = ((zz * (-17.0 / 315) + 2.0 / 15) * zz - 1.0 / 3) * zz + 1;
  const float tanh_over_z = z < 0.02 ? series : (1 - e) / ((e + 1) * z);
  if (family == logistic_family) return Density(y, -2 * log_cosh, tanh_over_z / 2, 0);
  const float side = family == super_gaussian_family ? 1 : -1;
  return Density(y, -side * log_cosh - half_square, side * tanh_over_z + 1, 0);
}

/// Adds a sample to a term's sums, in the order of TermSum, and returns u f.
float add_to_sums(inout float sums[term_sums], float u, Density density) {
  const float f = density.f_over_y * density.y, uf = u * f, ufy = uf * density.y;
  sums[0] += u;
  sums[1] += uf;
  sums[2] += u * density.f_over_y;
  sums[3] += ufy;
  sums[4] += ufy * density.log_y;
  sums[5] += uf * f;
  sums[6] += ufy * (f * density.y);
  return uf;
}

#endif
