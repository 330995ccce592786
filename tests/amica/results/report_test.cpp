#include "amica/results/report.h"

#include <cmath>
#include <numbers>

#include "amica/results/scalp.h"
#include "amica/results/spectra.h"
#include "support/helpers.h"

namespace hearth::amica {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

/// 10 Hz of amplitude 2 on an offset, and 30 Hz of amplitude 1, at 128 samples a second.
class TwoTones final : public SampleSource {
 public:
  int channels() const override { return 2; }
  int64_t samples() const override { return 2000; }
  void read(int64_t first, std::span<double> out) const override {
    for (size_t i = 0; i < out.size(); i += 2) {
      const double phase = 2 * std::numbers::pi * first++ / 128;
      out[i] = 100 + 2 * std::sin(10 * phase);
      out[i + 1] = std::sin(30 * phase);
    }
  }
};

/// In its likelier model the maps are (1/2, 0) and (0, 1/4), and the sources' variances 2 and 18.
Decomposition diagonal_models() {
  return {.channels = 2,
          .components = 2,
          .models = 2,
          .terms = 1,
          .sphere = {2, 0, 0, 1},
          .unmixing = {1, 0, 0, 1, 1, 0, 0, 4},
          .gm = {0.3, 0.7},
          .alpha = {1, 1, 1, 1},
          .mu = {0, 0, 0, 4},
          .sbeta = {1, 1, 1, 0.5},
          .rho = {2, 2, 1, 2},
          .comp_list = {1, 2, 3, 4}};
}

TEST(Components, AreSortedByVarianceAndScaledToUnitMaps) {
  const Components top = sorted_components(diagonal_models()).front();
  EXPECT_EQ(top.probability, 0.7);
  EXPECT_THAT(top.variances, Pointwise(DoubleNear(1e-12), {18.0 / 16, 2.0 / 4}));
  EXPECT_THAT(top.maps.values, Pointwise(DoubleNear(1e-12), {0.0, 1.0, 1.0, 0.0}));
  EXPECT_THAT(top.weights.values, Pointwise(DoubleNear(1e-12), {0.0, 0.5, 1.0, 0.0}));
}

TEST(Spectra, PutATonesPowerAtItsFrequency) {
  Matrix swap(2, 2);
  swap(0, 1) = swap(1, 0) = 1;
  for (const int epochs : {1, 10}) {
    const Spectra spectra =
        source_spectra({{}, 128, epochs, std::make_unique<TwoTones>()}, swap, Progress());
    const auto power_near = [&](double hertz, int source) {
      const auto k = std::lround(hertz / spectra.spacing);
      return (spectra.power(k - 1, source) + spectra.power(k, source) +
              spectra.power(k + 1, source)) *
             spectra.spacing;
    };
    EXPECT_NEAR(power_near(30, 0), 0.5, 1e-9);
    EXPECT_NEAR(power_near(10, 1), 2, 1e-9);
    EXPECT_NEAR(power_near(10, 0), 0, 1e-9);
  }
}

TEST(Scalps, HaveTheNoseUpAndTheLeftEarOnTheLeft) {
  std::vector<Channel> channels{{"unplaced"}, {"top", 1, {{0, 0, 85}}}};
  for (int i = 0; i < 24; ++i) {
    const double down = (1 + i % 3) * 0.5;
    channels.push_back(
        {"", 0, {{std::sin(down) * std::cos(i), std::sin(down) * std::sin(i), std::cos(down)}}});
  }
  Matrix maps(std::ssize(channels), 2);  // how far forward, and how far to the left
  maps(0, 0) = 1000;
  for (int i = 1; i < maps.rows; ++i) {
    for (const int axis : {0, 1}) maps(i, axis) = (*channels[i].position)[axis];
  }
  const Scalp scalp(channels);
  const Matrix pictures = scalp.interpolate(maps);
  const double half_way = std::sin(15.5 / 32 * std::numbers::pi / 2);
  EXPECT_NEAR(pictures(16 * 64 + 32, 0), half_way, 0.01);
  EXPECT_NEAR(pictures(32 * 64 + 16, 1), half_way, 0.01);
  EXPECT_NEAR(scalp.electrodes()[1].down, -1 / std::numbers::pi, 1e-9);
}

TEST(Reports, KeepNamesAsText) {
  const Recording recording{{{"<script>"}, {"a&b"}}, 128, 1, std::make_unique<TwoTones>()};
  const std::string page = Report{"<i>.edf",          {},
                                  {"left out <img>"}, "",
                                  std::vector{-2.0},  sorted_components(diagonal_models())}
                               .html(recording, Progress());
  for (const char* text : {"&lt;script&gt;", "a&amp;b", "&lt;i&gt;.edf", "&lt;img&gt;",
                           "Model 2, for 30.0%", "no scalp maps"})
    EXPECT_THAT(page, testing::HasSubstr(text));
  EXPECT_THAT(page, testing::Not(testing::ContainsRegex("<script|<i>|<img|http|nan")));
}

}  // namespace
}  // namespace hearth::amica
