#include <cmath>

#include "amica/passes/checks.h"
#include "base/system.h"
#include "compute/random.h"
#include "compute/selftest/worst_error.h"
#include "support/helpers.h"

// The float32 passes of the device that HEARTH_TEST_DEVICE names, or of the CPU, where the selftest
// does not reach.

namespace hearth::amica {
namespace {

const std::string tested_device = environment("HEARTH_TEST_DEVICE").value_or("cpu");

std::unique_ptr<Passes> tested_passes(const Layout& layout, Precision precision = Precision::Fast) {
  Progress silent;
  return open_passes(layout, {tested_device, precision, 2}, 1, silent);
}

void expect_conformance(const PassCheck& check) {
  const PassResults found = results_on(*tested_passes(check.layout), check);
  EXPECT_LE(selftest::worst_error(results_on(*make_reference_passes(check.layout), check), found),
            error_limit(true));
}

TEST(DevicePasses, TakeTheMostTermsAndModels) {
  expect_conformance({"", {7, max_terms, 1, 600}, true});
  expect_conformance({"", {2, 3, 64, 100}});
}

// With many generalized Gaussians, one of so few samples would lie nearer to a centre than float32
// can place it.
TEST(DevicePasses, TakeTheMostSources) {
  expect_conformance({"", {2048, 1, 1, 16}, true});
}

TEST(DevicePasses, ShareALongRecordingBetweenModelsTheSameWayEachTime) {
  const PassCheck check{"", {3, 3, 2, 70'001}};
  expect_conformance(check);
  EXPECT_TRUE(results_on(*tested_passes(check.layout), check) ==
              results_on(*tested_passes(check.layout), check));
}

/// Each scales the channels by about `gain`, and is exact in float32.
std::vector<double> scaling_models(const Layout& layout, double gain) {
  std::vector<double> models(size_t{1} * layout.models * layout.model_size());
  for (int h = 0; h < layout.models; ++h) {
    double* model = &models[size_t{1} * h * layout.model_size()];
    model[layout.offset()] = h * (0.5 - gain);
    for (int i = 0; i < layout.sources; ++i) {
      model[layout.unmixing(i, i)] = gain - (i + h) % 2 * 0.125;
      for (int j = 0; j < layout.terms; ++j) {
        model[layout.item(TermItem::Mu, j, i)] = j - 1;
        model[layout.item(TermItem::Sbeta, j, i)] = 1.25;
        model[layout.item(TermItem::Rho, j, i)] = 1.25 + 0.25 * j;
        model[layout.item(TermItem::Constant, j, i)] = -2.5;
      }
    }
  }
  return models;
}

// A fit cuts its learning rate for good when the likelihood seems to fall. The total is near 2 for
// each source and sample, where float32's own step is 2e-7.
TEST(DevicePasses, ResolveGainsInLikelihoodFarBelowAStepOfFloat32) {
  for (const int models : {1, 2}) {
    const Layout layout{4, 3, models, 100'000};
    std::vector<double> samples(layout.samples * layout.sources);
    for (int64_t i = 0; i < std::ssize(samples); ++i)
      samples[i] = static_cast<float>(std::log(draw(1, i, 0) / draw(2, i, 0)));
    const auto gains_on = [&](Passes& passes) {
      passes.store(0, samples);
      std::vector<double> gains;
      for (const double gain : {1.0, 1 + 0x1p-16, 1 + 0x1p-13, 1 + 0x1p-10})
        gains.push_back(passes.run(scaling_models(layout, gain), false)[layout.likelihood()]);
      for (const double first = gains[0]; double& gain : gains)
        gain = (gain - first) / static_cast<double>(samples.size());
      return gains;
    };
    EXPECT_THAT(
        gains_on(*tested_passes(layout)),
        testing::Pointwise(testing::DoubleNear(2e-9), gains_on(*make_reference_passes(layout))))
        << models;
  }
}

TEST(DevicePasses, OnVulkanRefuseFloat64AndWhatDoesNotFit) {
  if (tested_device != "vulkan") GTEST_SKIP() << "HEARTH_TEST_DEVICE is not vulkan";
  EXPECT_ERROR(tested_passes({3, 1, 1, 100}, Precision::Full), "use --precision fast");
  EXPECT_ERROR(tested_passes({256, 3, 1, 10'000'000'000}), "and the fit needs");
}

}  // namespace
}  // namespace hearth::amica
