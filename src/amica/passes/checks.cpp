#include "amica/passes/checks.h"

#include <cmath>

#include "compute/random.h"

namespace hearth::amica {
namespace {

/// Exact in float32.
class Draws {
 public:
  double between(double low, double high) {
    return static_cast<float>(low + (high - low) * draw(1, count_++, 0));
  }

 private:
  int64_t count_ = 0;
};

std::vector<double> random_models(const PassCheck& check, Draws& draws) {
  const Layout& layout = check.layout;
  std::vector<double> models(size_t{1} * layout.models * layout.model_size());
  for (std::span model(models); !model.empty(); model = model.subspan(layout.model_size())) {
    const double spread = 0.5 / std::sqrt(layout.sources);
    model[layout.offset()] = draws.between(-1, 0);
    for (int i = 0; i < layout.sources; ++i) {
      for (int m = 0; m < layout.sources; ++m)
        model[layout.unmixing(i, m)] = i == m ? 1 : draws.between(-spread, spread);
      model[layout.bias(i)] = draws.between(-0.2, 0.2);
      model[layout.family(i)] = check.mixes_families ? i % 5 : 0;
      for (int j = 0; j < layout.terms; ++j) {
        model[layout.item(TermItem::Mu, j, i)] = draws.between(-1, 1);
        model[layout.item(TermItem::Sbeta, j, i)] = draws.between(0.7, 1.4);
        // Below 1.7, f / y is so steep near 0 that rounding a sample would decide its sum.
        model[layout.item(TermItem::Rho, j, i)] = (i + j) % 3 == 0 ? 2 : draws.between(1.8, 2.3);
        model[layout.item(TermItem::Constant, j, i)] = draws.between(-3, -2);
      }
    }
  }
  return models;
}

}  // namespace

std::vector<PassCheck> pass_checks() {
  return {{"amica, one model", {32, 3, 1, 1500}},    {"amica, few sources", {3, 1, 1, 77}},
          {"amica, three models", {21, 2, 3, 700}},  {"amica, every family", {45, 5, 2, 300}, true},
          {"amica, many sources", {290, 3, 1, 130}}, {"amica, long", {5, 3, 1, 70'000}}};
}

PassResults results_on(Passes& passes, const PassCheck& check) {
  const Layout& layout = check.layout;
  Draws draws;
  std::vector<double> samples(layout.samples * layout.sources);
  for (size_t i = 0; i < samples.size(); ++i)
    samples[i] = draws.between(-2, 2) * (i % 97 == 0 ? 8 : 1);
  const size_t split = layout.samples > Passes::run_unit ? Passes::run_unit : 0;
  passes.store(split, std::span(samples).subspan(split * layout.sources));
  if (split > 0) passes.store(0, std::span(samples).first(split * layout.sources));
  const std::vector<double> models = random_models(check, draws);

  PassResults results;
  for (const bool curvature : {false, true}) {
    const std::vector<double> sums = passes.run(models, curvature);
    for (int h = 0; h < layout.models; ++h) {
      const auto keep = [&](int first, int end) {
        const auto own = sums.begin() + int64_t{h} * layout.sums_size();
        results.emplace_back(own + first, own + end);
      };
      keep(0, layout.sum(TermSum::U, 0, 0));
      for (int kind = 0; kind < static_cast<int>(TermSum::Count); ++kind)
        keep(layout.sum(TermSum{kind}, 0, 0), layout.sum(TermSum{kind + 1}, 0, 0));
      for (int kind = 0; kind < static_cast<int>(SourceSum::Count); ++kind)
        keep(layout.sum(SourceSum{kind}, 0), layout.sum(SourceSum{kind + 1}, 0));
      keep(layout.weight(), layout.weight() + 1);
      keep(layout.likelihood(), layout.likelihood() + 1);
      results.push_back(passes.likelihoods(h));
    }
    std::vector<uint8_t> rejected(layout.samples);
    for (size_t t = 0; t < rejected.size(); t += 7) rejected[t] = 1;
    passes.reject(rejected);
  }
  return results;
}

}  // namespace hearth::amica
