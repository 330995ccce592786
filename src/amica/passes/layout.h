#pragma once

#include <cstdint>

// Where a pass over the samples finds a model, and leaves its sums. Kernels of every instruction
// set and of the GPU see this, so its code is always inlined. Logarithms are in base 2.

#define HEARTH_LAYOUT [[gnu::always_inline]] constexpr

namespace hearth::amica {

constexpr int max_terms = 8;

/// AMICA's `pdftype`.
enum class Family { GeneralizedGaussian, SuperGaussian, Gaussian, Logistic, SubGaussian };

/// Of a mixture term. `Constant` is the logarithm of alpha sbeta, with the density's own constant.
enum class TermItem { Mu, Sbeta, Rho, Constant, Count };

/// Over the samples, with u a term's responsibility, y its argument and f = -d ln q / dy. The last
/// two are found only when curvature is asked for.
enum class TermSum { U, UF, UFOverY, UFY, UFYLogY, UFF, UFYFY, Count };

/// Over the samples, with v the model's responsibility and b a source.
enum class SourceSum { VB, VB2, VB4, Count };

struct Layout {
  static constexpr int unit = 32;

  int sources = 0;
  int terms = 0;
  int models = 0;
  int64_t samples = 0;

  /// Every row of sources is padded to this, with zeros.
  HEARTH_LAYOUT int stride() const { return (sources + unit - 1) / unit * unit; }

  // A model. Its sources are W x - bias, and it has `offset` added to its log-likelihood.
  HEARTH_LAYOUT int unmixing(int source, int channel) const { return channel * stride() + source; }
  HEARTH_LAYOUT int bias(int source) const { return unmixing(source, stride()); }
  HEARTH_LAYOUT int family(int source) const { return bias(source) + stride(); }
  HEARTH_LAYOUT int item(TermItem kind, int term, int source) const {
    return family(source) + (1 + static_cast<int>(kind) * terms + term) * stride();
  }
  HEARTH_LAYOUT int offset() const { return item(TermItem::Count, 0, 0); }
  HEARTH_LAYOUT int model_size() const { return offset() + unit; }

  // A model's sums. `scores` is that of g b^T, with g = the sum over terms of sbeta u f.
  HEARTH_LAYOUT int scores(int source, int other) const { return source * stride() + other; }
  HEARTH_LAYOUT int sum(TermSum kind, int term, int source) const {
    return scores(stride() + static_cast<int>(kind) * terms + term, source);
  }
  HEARTH_LAYOUT int sum(SourceSum kind, int source) const {
    return sum(TermSum::Count, static_cast<int>(kind), source);
  }
  HEARTH_LAYOUT int weight() const { return sum(SourceSum::Count, 0); }
  /// Of all the models together. Only the first has it.
  HEARTH_LAYOUT int likelihood() const { return weight() + 1; }
  HEARTH_LAYOUT int sums_size() const { return weight() + unit; }
};

/// A term's argument is kept this far from 0, where f / y and the logarithm have no value.
constexpr double least_argument = 1e-8;

}  // namespace hearth::amica
