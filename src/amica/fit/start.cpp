#include "amica/fit/start.h"

#include <Eigen/LU>
#include <algorithm>

#include "compute/random.h"

namespace hearth::amica {
namespace {

/// Makes an empty array from item(index), or checks one that is given.
template <class T>
void fill(std::vector<T>& items, std::string_view name, int64_t count, double low, double high,
          auto item) {
  if (items.empty()) {
    for (int i = 0; i < count; ++i) items.push_back(static_cast<T>(item(i)));
  }
  if (std::ssize(items) != count) {
    fail(
        "the {} that is loaded has {} numbers, and this fit needs {}; check the numbers of "
        "components, models and mixture terms",
        name, items.size(), count);
  }
  for (const T value : items) {
    if (!(value >= low && value <= high))
      fail("the {} that is loaded holds {}, which it cannot; start afresh", name, value);
  }
}

}  // namespace

MatrixXd mixing_of(const MatrixXd& columns, const Decomposition& model, int h) {
  const int n = model.components;
  MatrixXd own(n, n);
  for (int i = 0; i < n; ++i) own.col(i) = columns.col(model.comp_list[h * n + i] - 1);
  return own;
}

void invert_mixing(Decomposition& model, ThreadPool& threads) {
  const int n = model.components;
  model.unmixing.resize(model.mixing.size());
  const MatrixXd columns = matrix_in(model.mixing, n);
  for (int h = 0; h < model.models; ++h) {
    const Eigen::PartialPivLU<MatrixXd> factors(mixing_of(columns, model, h));
    for_columns(threads, n, [&](int first, int count) {
      matrix_in(model.unmixing, n).middleCols(h * n + first, count) =
          factors.solve(MatrixXd::Identity(n, n).middleCols(first, count));
    });
  }
}

Decomposition completed(Decomposition start, const Settings& settings, const Sphering& sphering,
                        int64_t samples, ThreadPool& threads) {
  constexpr double any = 1e100, positive = 1e-100;
  const int nx = start.channels = static_cast<int>(sphering.matrix.cols());
  const int n = start.components = static_cast<int>(sphering.matrix.rows());
  const int models = start.models = settings.num_models;
  // Each of the two families of extended Infomax is a whole density.
  const int terms = start.terms =
      settings.pdftype == 1 || settings.pdftype == 4 ? 1 : settings.num_mix_comps;
  const int columns = n * models;
  start.mean = items_of(sphering.mean);
  start.sphere.assign(size_t{1} * nx * nx, 0);
  matrix_in(start.sphere, nx).topRows(n) = sphering.matrix;

  const auto centred = [&](int kind, int i) {
    return settings.fix_init ? 0 : 0.5 - draw(settings.seed, i, kind);
  };
  fill(start.comp_list, "comp_list", columns, 1, columns, [](int i) { return i + 1; });
  fill(start.pdftypes, "list of families", columns, 0, 4, [&](int) { return settings.pdftype; });
  fill(start.gm, "gm", models, 0, 1.001, [&](int) { return 1.0 / models; });
  fill(start.c, "c", columns, -any, any, [](int) { return 0; });
  fill(start.alpha, "alpha", terms * columns, 0, 1.001, [&](int) { return 1.0 / terms; });
  fill(start.rho, "rho", terms * columns, 0.5, 5, [&](int) { return settings.rho0; });
  fill(start.mu, "mu", terms * columns, -any, any,
       [&](int i) { return i % terms - (terms - 1) / 2.0 + 0.1 * centred(0, i); });
  fill(start.sbeta, "sbeta", terms * columns, positive, any,
       [&](int i) { return 1 + 0.1 * centred(1, i); });
  if (!start.rejected.empty())
    fill(start.rejected, "list of rejected samples", samples, 0, 1, [](int) { return 0; });
  if (!start.rejected.empty() && std::ranges::count(start.rejected, 0) <= n)
    fail("the LLt that is loaded rejects nearly every sample; leave out load_rej");

  const bool has_mixing = !start.mixing.empty();
  fill(start.mixing, "A", int64_t{n} * columns, -any, any,
       [&](int i) { return i % n == i / n % n ? 1 : 0.01 * centred(2, i); });
  auto mixing = matrix_in(start.mixing, n);
  if (!has_mixing) mixing.colwise().normalize();
  if (!has_mixing && !start.unmixing.empty()) {
    fill(start.unmixing, "W", int64_t{n} * columns, -any, any, [](int) { return 0; });
    for (int h = 0; h < models; ++h) {
      const MatrixXd own = MatrixXd(matrix_in(start.unmixing, n).middleCols(int64_t{h} * n, n))
                               .partialPivLu()
                               .inverse();
      for (int i = 0; i < n; ++i) mixing.col(start.comp_list[h * n + i] - 1) = own.col(i);
    }
  }
  invert_mixing(start, threads);
  if (!matrix_in(start.unmixing, n).allFinite())
    fail("the A or W that is loaded is singular; start afresh");

  if (!start.course) {
    start.course = {.lrate = settings.lrate,
                    .lrate0 = settings.lrate,
                    .rholrate = settings.rholrate,
                    .rholrate0 = settings.rholrate,
                    .newtrate = settings.newtrate};
    start.log_likelihoods.clear();
  }
  if (start.course->stop == Stop::MaxIterations || start.course->stop == Stop::Running)
    start.course->stop =
        std::ssize(start.log_likelihoods) < settings.max_iter ? Stop::Running : Stop::MaxIterations;
  return start;
}

}  // namespace hearth::amica
