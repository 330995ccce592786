#include "amica/fit/expectation.h"

#include <Eigen/LU>
#include <algorithm>
#include <numbers>

namespace hearth::amica {
namespace {

using std::numbers::ln2;

/// The logarithm of what a family's density is divided by. The decimals are the Fortran program's,
/// which rounds them to float32.
double log_divisor(Family family, double rho) {
  switch (family) {
    case Family::GeneralizedGaussian:
      return rho == 2 ? std::log(double{1.772453851F}) : std::lgamma(1 + 1 / rho) + ln2;
    case Family::SuperGaussian:
      return std::log(double{1.858073988F});
    case Family::Gaussian:
      return std::log(double{2.506628274F});
    case Family::Logistic:
      return 2 * ln2;
    case Family::SubGaussian:
      break;
  }
  return std::log(double{4.132731354F});
}

/// A term or a model that has died out must not make a logarithm infinite.
double log_of_share(double share) {
  return std::log(std::max(share, 1e-300));
}

}  // namespace

// Late gains in the likelihood are far smaller than float32's steps. So the model is rounded first,
// its constants are worked out for the rounded model, and what rounding takes from them is put
// back.
Expectation::Expectation(Passes& passes, const Layout& layout, const Decomposition& model,
                         const Settings& settings, double sphere_log_determinant, bool curvature)
    : layout_(layout) {
  const int n = layout.sources;
  const auto rounded = [is_float32 = passes.is_float32()](double x) {
    return is_float32 ? static_cast<float>(x) : x;
  };
  std::vector<double> packed(size_t{1} * layout.models * layout.model_size());
  const auto own = [&](int h) { return &packed[size_t{1} * h * layout.model_size()]; };
  for (int h = 0; h < layout.models; ++h) {
    const MatrixXd unmixing =
        matrix_in(model.unmixing, n).middleCols(int64_t{h} * n, n).unaryExpr(rounded);
    Eigen::Map<MatrixXd>(own(h), layout.stride(), n).topRows(n) = unmixing;
    if (uses_centres(settings))
      Eigen::Map<VectorXd>(own(h) + layout.bias(0), n) = unmixing * matrix_in(model.c, n).col(h);
    log_determinants_.push_back(
        unmixing.partialPivLu().matrixLU().diagonal().array().abs().log().sum());
    offsets_.push_back(log_determinants_[h] + log_of_share(model.gm[h]) + sphere_log_determinant);
    for (int i = 0; i < n; ++i) {
      const int k = model.comp_list[h * n + i] - 1;
      own(h)[layout.family(i)] = model.pdftypes[k];
      for (int j = 0; j < layout.terms; ++j) {
        const int at = k * layout.terms + j;
        const auto item = [&](TermItem kind) -> double& { return own(h)[layout.item(kind, j, i)]; };
        item(TermItem::Mu) = model.mu[at];
        const double sbeta = item(TermItem::Sbeta) = rounded(model.sbeta[at]);
        const double rho = item(TermItem::Rho) = rounded(model.rho[at]);
        item(TermItem::Constant) = (log_of_share(model.alpha[at]) + std::log(sbeta) -
                                    log_divisor(Family{model.pdftypes[k]}, rho)) /
                                   ln2;
      }
    }
  }
  const double common_offset = std::ranges::max(offsets_);
  for (int h = 0; h < layout.models; ++h)
    own(h)[layout.offset()] = (offsets_[h] - common_offset) / ln2;

  sums_ = passes.run(packed, curvature);

  double in_base_2 = sums_[layout.likelihood()];
  const auto lost = [&](double x) { return x - rounded(x); };
  for (int h = 0; h < layout.models; ++h) {
    in_base_2 += weight(h) * lost(own(h)[layout.offset()]);
    for (int i = 0; i < n; ++i) {
      for (int j = 0; j < layout.terms; ++j)
        in_base_2 +=
            (*this)(TermSum::U, j, i, h) * lost(own(h)[layout.item(TermItem::Constant, j, i)]);
    }
  }
  const auto kept = static_cast<double>(layout.samples - std::ranges::count(model.rejected, 1));
  log_likelihood_ = in_base_2 * ln2 + kept * common_offset;
}

MatrixXd Expectation::scores(int h) const {
  return Eigen::Map<const MatrixXd>(of(h), layout_.stride(), layout_.sources)
      .topRows(layout_.sources)
      .transpose();
}

std::vector<double> Expectation::sample_likelihoods(Passes& passes) const {
  const int models = layout_.models;
  std::vector<double> all(layout_.samples * (models + 1));
  auto table = matrix_in(all, models + 1);
  for (int h = 0; h < models; ++h)
    table.row(h) = matrix_in(passes.likelihoods(h), 1).array() * ln2 + offsets_[h];
  for (auto sample : table.colwise()) {
    const double top = sample.head(models).maxCoeff();
    sample[models] =
        models == 1 ? top : top + std::log((sample.head(models).array() - top).exp().sum());
  }
  return all;
}

}  // namespace hearth::amica
