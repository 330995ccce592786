#include "amica/results/components.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace hearth::amica {
namespace {

/// Of a mixture of generalised Gaussians, which loadmodout15 assumes whatever the family.
double second_moment(const Decomposition& model, int column) {
  double sum = 0;
  for (int j = column * model.terms; j < (column + 1) * model.terms; ++j) {
    const double spread = std::tgamma(3 / model.rho[j]) / std::tgamma(1 / model.rho[j]);
    sum +=
        model.alpha[j] * (model.mu[j] * model.mu[j] + spread / (model.sbeta[j] * model.sbeta[j]));
  }
  return sum;
}

Components components_of(const Decomposition& model, int h) {
  const int n = model.components, nx = model.channels;
  Matrix sphere(n, nx), weights(n, n);
  for (int64_t x = 0; x < nx; ++x) std::copy_n(&model.sphere[x * nx], n, &sphere(0, x));
  std::copy_n(&model.unmixing[h * weights.values.size()], weights.values.size(),
              weights.values.begin());
  const Matrix maps = pseudo_inverse(weights * sphere);

  std::vector<double> lengths(n), variances(n);
  for (int i = 0; i < n; ++i) {
    const auto map = maps.column(i);
    lengths[i] = std::sqrt(std::inner_product(map.begin(), map.end(), map.begin(), 0.0));
    variances[i] = lengths[i] * lengths[i] * second_moment(model, model.comp_list[h * n + i] - 1);
  }
  std::vector<int> order(n);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int i) { return variances[i]; });

  Components sorted{model.gm[h], Matrix(n, n), sphere, Matrix(nx, n), {}};
  for (int place = 0; place < n; ++place) {
    const int i = order[place];
    sorted.variances.push_back(variances[i]);
    for (int m = 0; m < n; ++m) sorted.weights(place, m) = weights(i, m) * lengths[i];
    for (int x = 0; x < nx; ++x)
      sorted.maps(x, place) = lengths[i] > 0 ? maps(x, i) / lengths[i] : 0;
  }
  return sorted;
}

}  // namespace

std::vector<Components> sorted_components(const Decomposition& model) {
  std::vector<Components> models;
  for (int h = 0; h < model.models; ++h) models.push_back(components_of(model, h));
  std::ranges::stable_sort(models, std::greater(), &Components::probability);
  return models;
}

}  // namespace hearth::amica
