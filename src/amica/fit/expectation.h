#pragma once

#include "amica/fit/sphering.h"

namespace hearth::amica {

/// The E-step: a pass over the samples under a model, and what it has summed.
class Expectation {
 public:
  Expectation(Passes& passes, const Layout& layout, const Decomposition& model,
              const Settings& settings, double sphere_log_determinant, bool curvature);

  double operator()(TermSum kind, int term, int source, int h) const {
    return of(h)[layout_.sum(kind, term, source)];
  }
  double operator()(SourceSum kind, int source, int h) const {
    return of(h)[layout_.sum(kind, source)];
  }
  /// The model's share of the samples, as a count.
  double weight(int h) const { return of(h)[layout_.weight()]; }
  /// The sum of g b^T.
  MatrixXd scores(int h) const;

  /// Natural logarithms. The first is the sum over the samples that are kept.
  double log_likelihood() const { return log_likelihood_; }
  const std::vector<double>& log_determinants() const { return log_determinants_; }
  /// For each sample its log-likelihood under each model, and under all. It needs the same passes,
  /// before they run again.
  std::vector<double> sample_likelihoods(Passes& passes) const;

 private:
  const double* of(int h) const { return &sums_[size_t{1} * h * layout_.sums_size()]; }

  Layout layout_;
  std::vector<double> sums_, log_determinants_;
  std::vector<double> offsets_;  // of each model: all that does not depend on the sample
  double log_likelihood_ = 0;
};

/// Whether the sources are W (x - c), and not W x.
inline bool uses_centres(const Settings& settings) {
  return settings.update_c && settings.update_a;
}

}  // namespace hearth::amica
