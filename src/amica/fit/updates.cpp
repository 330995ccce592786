#include "amica/fit/updates.h"

#include <algorithm>
#include <numbers>
#include <set>

#include "amica/fit/start.h"

namespace hearth::amica {
namespace {

/// A model or a term with less than this of a sample is left as it is, since its sums are 0 / 0.
constexpr double least_weight = 1e-6;

/// By its asymptotic series, after moving up to where that is good to float64.
double digamma(double x) {
  double moved = 0;
  for (; x < 16; ++x) moved -= 1 / x;
  const double s = 1 / (x * x);
  return moved + std::log(x) - 0.5 / x -
         s * (1. / 12 - s * (1. / 120 - s * (1. / 252 - s * (1. / 240 - s / 132))));
}

/// Nothing where the Hessian is not positive definite.
std::optional<MatrixXd> newton_form(const MatrixXd& gradient, const Decomposition& model,
                                    const Expectation& sums, int h) {
  const int n = model.components;
  VectorXd variance(n), kappa = VectorXd::Zero(n), lambda = VectorXd::Zero(n);
  for (int i = 0; i < n; ++i) {
    variance[i] = sums(SourceSum::VB2, i, h) / sums.weight(h);
    for (int j = 0; j < model.terms; ++j) {
      const int at = (model.comp_list[h * n + i] - 1) * model.terms + j;
      const auto mean = [&](TermSum kind) { return sums(kind, j, i, h) / sums.weight(h); };
      const double own_kappa = model.sbeta[at] * model.sbeta[at] * mean(TermSum::UFF);
      kappa[i] += own_kappa;
      lambda[i] += mean(TermSum::UFYFY) - 2 * mean(TermSum::UFY) + mean(TermSum::U) +
                   model.mu[at] * model.mu[at] * own_kappa;
    }
  }
  MatrixXd form(n, n);
  for (int m = 0; m < n; ++m) {
    for (int i = 0; i < n; ++i) {
      const double across = variance[i] * kappa[m];
      const double divisor = i == m ? lambda[i] : across * variance[m] * kappa[i] - 1;
      if (!(divisor > 0)) return std::nullopt;
      form(i, m) = (i == m ? gradient(i, i) : across * gradient(i, m) - gradient(m, i)) / divisor;
    }
  }
  return form;
}

/// A term's sums over all the models that share it.
struct Pooled {
  double weight = 0, u = 0, f = 0, f_over_y = 0, fy = 0, fy_log_y = 0, ff = 0;
};

std::vector<Pooled> pool_terms(const Decomposition& model, const Expectation& sums) {
  std::vector<Pooled> pooled(model.alpha.size());
  for (int h = 0; h < model.models; ++h) {
    for (int i = 0; i < model.components; ++i) {
      for (int j = 0; j < model.terms; ++j) {
        Pooled& term = pooled[(model.comp_list[h * model.components + i] - 1) * model.terms + j];
        term.weight += sums.weight(h);
        term.u += sums(TermSum::U, j, i, h);
        term.f += sums(TermSum::UF, j, i, h);
        term.f_over_y += sums(TermSum::UFOverY, j, i, h);
        term.fy += sums(TermSum::UFY, j, i, h);
        term.fy_log_y += sums(TermSum::UFYLogY, j, i, h) * std::numbers::ln2;
        term.ff += sums(TermSum::UFF, j, i, h);
      }
    }
  }
  return pooled;
}

void update_densities(Decomposition& model, const Expectation& sums, const Settings& settings,
                      double rholrate) {
  const std::vector<Pooled> pooled = pool_terms(model, sums);
  for (size_t at = 0; at < pooled.size(); ++at) {
    const Pooled& term = pooled[at];
    if (term.weight < least_weight) continue;
    if (settings.update_alpha) model.alpha[at] = term.u / term.weight;
    if (term.u < least_weight) continue;

    const bool has_shape = model.pdftypes[at / model.terms] == 0;
    const double rho = model.rho[at];
    const bool is_steep = has_shape && rho > 2;
    const double stiffness = is_steep ? term.ff : term.f_over_y;
    if (settings.update_mu && stiffness > 0) model.mu[at] += term.f / (model.sbeta[at] * stiffness);
    // Above a rho of 2, the Fortran program's step leads away from the maximum. This one goes to
    // it.
    if (settings.update_beta && term.fy > 0) {
      const double gain =
          is_steep ? std::pow(term.u / term.fy, 1 / rho) : std::sqrt(term.u / term.fy);
      model.sbeta[at] = std::clamp(model.sbeta[at] * gain, settings.invsigmin, settings.invsigmax);
    }
    // With p = |y|^rho, the sum of u p ln p is that of u f y ln |y|.
    if (settings.do_rho && has_shape) {
      model.rho[at] =
          std::clamp(rho + rholrate * (1 - rho * term.fy_log_y / (term.u * digamma(1 + 1 / rho))),
                     settings.minrho, settings.maxrho);
    }
  }
}

}  // namespace

Direction find_direction(const Decomposition& model, const Expectation& sums, bool tries_newton,
                         ThreadPool& threads) {
  const int n = model.components;
  const MatrixXd columns = matrix_in(model.mixing, n);
  Direction direction{MatrixXd::Zero(n, columns.cols()), tries_newton};
  VectorXd shares = VectorXd::Zero(columns.cols());
  for (int h = 0; h < model.models; ++h) {
    if (sums.weight(h) < least_weight) continue;
    const MatrixXd gradient = MatrixXd::Identity(n, n) - sums.scores(h) / sums.weight(h);
    const std::optional<MatrixXd> newtons =
        tries_newton ? newton_form(gradient, model, sums, h) : std::nullopt;
    direction.is_newtons = direction.is_newtons && newtons;
    const MatrixXd mixing = mixing_of(columns, model, h);
    MatrixXd own = newtons ? *newtons : gradient;
    for_columns(threads, n, [&](int first, int count) {
      own.middleCols(first, count) = mixing * own.middleCols(first, count);
    });
    for (int i = 0; i < n; ++i) {
      const int k = model.comp_list[h * n + i] - 1;
      direction.step.col(k) += model.gm[h] * own.col(i);
      shares[k] += model.gm[h];
    }
  }
  for (int k = 0; k < shares.size(); ++k) direction.step.col(k) /= shares[k] > 0 ? shares[k] : 1;
  const auto in_use =
      static_cast<double>(std::set(model.comp_list.begin(), model.comp_list.end()).size());
  direction.norm = std::sqrt(direction.step.squaredNorm() / (n * in_use));
  return direction;
}

void update_shares_and_densities(Decomposition& model, const Expectation& sums,
                                 const Settings& settings, double rholrate) {
  const int n = model.components;
  const MatrixXd columns = matrix_in(model.mixing, n);
  double samples = 0;
  for (int h = 0; h < model.models; ++h) samples += sums.weight(h);
  for (int h = 0; h < model.models; ++h) {
    if (settings.update_gm) model.gm[h] = sums.weight(h) / samples;
    if (!settings.update_c || sums.weight(h) < least_weight) continue;
    VectorXd sources(n);
    for (int i = 0; i < n; ++i) sources[i] = sums(SourceSum::VB, i, h) / sums.weight(h);
    auto centre = matrix_in(model.c, n).col(h);
    centre = (uses_centres(settings) ? 1 : 0) * centre + mixing_of(columns, model, h) * sources;
  }
  update_densities(model, sums, settings, rholrate);
}

void rescale(Decomposition& model) {
  auto mixing = matrix_in(model.mixing, model.components);
  for (int k = 0; k < mixing.cols(); ++k) {
    const double length = mixing.col(k).norm();
    if (length == 0) continue;
    mixing.col(k) /= length;
    matrix_in(model.mu, model.terms).col(k) *= length;
    matrix_in(model.sbeta, model.terms).col(k) /= length;
  }
}

void choose_families(Decomposition& model, const Expectation& sums) {
  for (int h = 0; h < model.models; ++h) {
    for (int i = 0; i < model.components; ++i) {
      const bool is_peaked =
          sums(SourceSum::VB4, i, h) * sums.weight(h) > 3 * std::pow(sums(SourceSum::VB2, i, h), 2);
      model.pdftypes[model.comp_list[h * model.components + i] - 1] =
          static_cast<int>(is_peaked ? Family::SuperGaussian : Family::SubGaussian);
    }
  }
}

int merge_components(Decomposition& model, const MatrixXd& sphere_maps, double least_cosine) {
  const int n = model.components;
  const MatrixXd maps = (sphere_maps * matrix_in(model.mixing, n)).colwise().normalized();
  const auto list = [&](int h) { return std::span(model.comp_list).subspan(size_t{1} * h * n, n); };
  const auto are_in_one_model = [&](int32_t k, int32_t other) {
    for (int h = 0; h < model.models; ++h) {
      if (std::ranges::count(list(h), k) > 0 && std::ranges::count(list(h), other) > 0) return true;
    }
    return false;
  };
  int merged = 0;
  for (int h = 0; h < model.models; ++h) {
    for (int later = h + 1; later < model.models; ++later) {
      for (int pair = 0; pair < n * n; ++pair) {
        const int32_t k = list(h)[pair / n], other = list(later)[pair % n];
        if (std::abs(maps.col(k - 1).dot(maps.col(other - 1))) < least_cosine ||
            are_in_one_model(k, other))
          continue;
        std::ranges::replace(model.comp_list, other, k);
        ++merged;
      }
    }
  }
  return merged;
}

}  // namespace hearth::amica
