#include <algorithm>
#include <cmath>
#include <numbers>

#include "amica/passes/passes.h"

// A pass in plain float64, with the densities as they are usually written.

namespace hearth::amica {
namespace {

struct ExactTerm {
  double y, f, probability;
};

/// ln q without its constant, and f.
std::pair<double, double> exact_density(Family family, double y, double rho) {
  const auto log_cosh = [](double x) {
    return std::abs(x) + std::log1p(std::exp(-2 * std::abs(x))) - std::numbers::ln2;
  };
  switch (family) {
    case Family::GeneralizedGaussian:
      return {-std::pow(std::abs(y), rho), std::copysign(rho * std::pow(std::abs(y), rho - 1), y)};
    case Family::SuperGaussian:
      return {-y * y / 2 - log_cosh(y), y + std::tanh(y)};
    case Family::Gaussian:
      return {-y * y / 2, y};
    case Family::Logistic:
      return {-2 * log_cosh(y / 2), std::tanh(y / 2)};
    case Family::SubGaussian:
      break;
  }
  return {-y * y / 2 + log_cosh(y), y - std::tanh(y)};
}

/// Turns logarithms in base 2 into shares, and returns the logarithm of their sum.
double to_shares(std::vector<double>& logs) {
  const double top = std::ranges::max(logs);
  double sum = 0;
  for (double& x : logs) sum += x = std::exp2(x - top);
  for (double& x : logs) x /= sum;
  return top + std::log2(sum);
}

/// One sample under one model.
struct ExactSample {
  ExactSample(const Layout& layout, const double* model, const double* x) {
    for (int i = 0; i < layout.sources; ++i) {
      double b = -model[layout.bias(i)];
      for (int m = 0; m < layout.sources; ++m) b += model[layout.unmixing(i, m)] * x[m];
      sources.push_back(b);
      std::vector<double> logs;
      for (int j = 0; j < layout.terms; ++j) {
        const auto item = [&](TermItem kind) { return model[layout.item(kind, j, i)]; };
        double y = item(TermItem::Sbeta) * (b - item(TermItem::Mu));
        y = std::copysign(std::max(std::abs(y), least_argument), y);
        const auto [log_q, f] =
            exact_density(static_cast<Family>(model[layout.family(i)]), y, item(TermItem::Rho));
        terms.push_back({y, f, 0});
        logs.push_back(item(TermItem::Constant) + log_q * std::numbers::log2e);
      }
      likelihood += to_shares(logs);
      for (int j = 0; j < layout.terms; ++j) terms[i * layout.terms + j].probability = logs[j];
    }
  }

  void add_to(double* sums, const Layout& layout, const double* model, double v,
              bool curvature) const {
    sums[layout.weight()] += v;
    for (int i = 0; i < layout.sources; ++i) {
      double g = 0;
      for (int j = 0; j < layout.terms; ++j) {
        const auto [y, f, probability] = terms[i * layout.terms + j];
        const auto add = [&](TermSum kind, double value) {
          sums[layout.sum(kind, j, i)] += v * probability * value;
        };
        add(TermSum::U, 1);
        add(TermSum::UF, f);
        add(TermSum::UFOverY, f / y);
        add(TermSum::UFY, f * y);
        if (model[layout.family(i)] == 0) add(TermSum::UFYLogY, f * y * std::log2(std::abs(y)));
        if (curvature) add(TermSum::UFF, f * f);
        if (curvature) add(TermSum::UFYFY, f * y * f * y);
        g += model[layout.item(TermItem::Sbeta, j, i)] * v * probability * f;
      }
      for (int m = 0; m < layout.sources; ++m) sums[layout.scores(i, m)] += g * sources[m];
      sums[layout.sum(SourceSum::VB, i)] += v * sources[i];
      sums[layout.sum(SourceSum::VB2, i)] += v * std::pow(sources[i], 2);
      sums[layout.sum(SourceSum::VB4, i)] += v * std::pow(sources[i], 4);
    }
  }

  std::vector<double> sources;
  std::vector<ExactTerm> terms;
  double likelihood = 0;
};

class ReferencePasses final : public Passes {
 public:
  explicit ReferencePasses(const Layout& layout)
      : layout_(layout),
        samples_(layout.samples * layout.sources),
        rejected_(layout.samples),
        likelihoods_(layout.models, std::vector<double>(layout.samples)) {}

  std::string description() const override { return "reference (float64)"; }
  bool is_float32() const override { return false; }
  void store(int64_t first, std::span<const double> samples) override {
    std::ranges::copy(samples, samples_.begin() + first * layout_.sources);
  }
  void reject(std::span<const uint8_t> rejected) override {
    std::ranges::copy(rejected, rejected_.begin());
  }
  std::vector<double> likelihoods(int model) override { return likelihoods_[model]; }

  std::vector<double> run(std::span<const double> models, bool curvature) override {
    std::vector<double> sums(size_t{1} * layout_.models * layout_.sums_size());
    const auto model = [&](size_t h) { return &models[h * layout_.model_size()]; };
    for (int64_t t = 0; t < layout_.samples; ++t) {
      std::vector<ExactSample> under;
      std::vector<double> shares;
      for (int h = 0; h < layout_.models; ++h) {
        likelihoods_[h][t] =
            under.emplace_back(layout_, model(h), &samples_[t * layout_.sources]).likelihood;
        shares.push_back(likelihoods_[h][t] + model(h)[layout_.offset()]);
      }
      if (rejected_[t] != 0) continue;
      sums[layout_.likelihood()] += to_shares(shares);
      for (size_t h = 0; h < under.size(); ++h)
        under[h].add_to(&sums[h * layout_.sums_size()], layout_, model(h), shares[h], curvature);
    }
    return sums;
  }

 private:
  Layout layout_;
  std::vector<double> samples_;
  std::vector<uint8_t> rejected_;
  std::vector<std::vector<double>> likelihoods_;
};

}  // namespace

std::unique_ptr<Passes> make_reference_passes(const Layout& layout) {
  return std::make_unique<ReferencePasses>(layout);
}

}  // namespace hearth::amica
