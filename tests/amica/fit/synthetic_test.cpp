#include <cmath>
#include <numbers>

#include "amica/fit/course.h"
#include "amica/fit/helpers.h"
#include "compute/random.h"

namespace hearth::amica {
namespace {

/// Laplacian, uniform and exponential sources by turns, each of unit variance.
MatrixXd known_sources(int count, int samples, uint64_t seed = 1) {
  return MatrixXd::NullaryExpr(count, samples, [=](Eigen::Index i, Eigen::Index t) {
    const double u = draw(seed, t, static_cast<int32_t>(i));
    const double sign = draw(seed + 99, t, static_cast<int32_t>(i)) < 0.5 ? -1 : 1;
    if (i % 3 == 0) return sign * std::log(u) / std::numbers::sqrt2;
    return i % 3 == 1 ? sign * u * std::numbers::sqrt3 : std::log(u) + 1;
  });
}

MatrixXd known_mixing(int channels, int sources, uint64_t seed = 7) {
  return MatrixXd::NullaryExpr(channels, sources, [=](Eigen::Index r, Eigen::Index c) {
    return draw(seed, r, static_cast<int32_t>(c)) - 0.5 + (r == c ? 0.7 : 0);
  });
}

MatrixXd filters(const Decomposition& found, int h = 0) {
  const int n = found.components;
  return matrix_in(found.unmixing, n).middleCols(int64_t{h} * n, n) *
         matrix_in(found.sphere, found.channels).topRows(n);
}

/// The worst correlation of a found source with its true one.
double recovery(const Decomposition& found, const MatrixXd& mixing, int h = 0) {
  return matched_cosines(filters(found, h) * mixing,
                         MatrixXd::Identity(mixing.cols(), mixing.cols()))
      .minCoeff();
}

class Synthetic : public testing::Test {
 protected:
  const MatrixXd mixing = known_mixing(6, 6);
  const MatrixXd samples = (mixing * known_sources(6, 5000)).array() + 40;
  const InMemory source{samples};
};

TEST_F(Synthetic, SourcesAreRecoveredInBothPrecisions) {
  for (const Precision precision : tested_precisions())
    EXPECT_GT(recovery(fitted(source, {.max_iter = 300}, {}, precision), mixing), 0.998);
}

TEST_F(Synthetic, SourcesAreRecoveredWithTheOptionsThatCrashTheFortran) {
  for (const Settings& settings :
       {Settings{.max_iter = 400, .fix_init = true}, Settings{.max_iter = 400, .do_sphere = false},
        Settings{.max_iter = 400, .do_approx_sphere = false}, Settings{.max_iter = 400, .lrate = 1},
        Settings{.max_iter = 400, .maxrho = 4}}) {
    EXPECT_GT(recovery(fitted(source, settings), mixing), 0.995);
  }
}

// The mixing is mild, as a flat source that starts in a peaked mixture may never get its family.
TEST_F(Synthetic, ExtendedInfomaxGivesEachSourceItsFamily) {
  const MatrixXd mild = mixing + MatrixXd::Identity(6, 6);
  const Fitted found =
      fitted(InMemory(mild * known_sources(6, 5000)), {.pdftype = 1, .max_iter = 400});
  EXPECT_GT(recovery(found, mild), 0.995);
  EXPECT_EQ(std::ranges::count(found.pdftypes, 1), 4);
  EXPECT_EQ(std::ranges::count(found.pdftypes, 4), 2);
  EXPECT_THAT(found.notes, testing::HasSubstr("num_mix_comps is taken as 1"));
}

TEST_F(Synthetic, RankIsFoundAtTheRoundingOfTheFile) {
  const MatrixXd tall = 30 * known_mixing(9, 6), x = tall * known_sources(6, 5000);
  const MatrixXd as_integers = x.array().round();
  for (const auto& data :
       {InMemory(x), InMemory(1e-9 * x), InMemory((x.array() + 3e4).cast<float>().cast<double>()),
        InMemory(as_integers, 1.0 / 12)}) {
    const Fitted found = fitted(data, {.max_iter = 300});
    ASSERT_EQ(found.components, 6);
    EXPECT_GT(recovery(found, tall), 0.995);
    EXPECT_THAT(found.notes, testing::HasSubstr("9 channels have rank 6"));
  }
  MatrixXd faint = samples;
  faint.row(5) = 1e-4 * known_sources(1, 5000, 5);
  EXPECT_EQ(fitted(InMemory(faint), {.max_iter = 1}).components, 6);
}

TEST_F(Synthetic, TwoModelsFindTheirHalvesAndShareWhatIsCommon) {
  const MatrixXd first = known_mixing(4, 4);
  MatrixXd second = first, x(4, 8000);
  second.rightCols(2) = 3 * known_mixing(4, 2, 21);
  x << first * known_sources(4, 4000), second * known_sources(4, 4000, 2);
  const Fitted found = fitted(InMemory(x), {.num_models = 2,
                                            .max_iter = 500,
                                            .share_comps = true,
                                            .comp_thresh = 0.995,
                                            .share_start = 300});
  const int of_first = recovery(found, first, 0) > recovery(found, first, 1) ? 0 : 1;
  EXPECT_GT(recovery(found, first, of_first), 0.99);
  EXPECT_GT(recovery(found, second, 1 - of_first), 0.99);
  EXPECT_NEAR(found.gm[0], 0.5, 0.05);
  EXPECT_EQ(
      std::ranges::count_if(std::span(found.comp_list).subspan(4), [](int k) { return k <= 4; }),
      2);
}

TEST_F(Synthetic, AResumedFitEqualsAnUnbrokenOne) {
  for (const Precision precision : tested_precisions()) {
    Settings settings{.num_models = 2, .max_iter = 110, .do_reject = true, .rejint = 40};
    const Fitted whole = fitted(source, settings, {}, precision);
    Decomposition part;
    for (const int end : {30, 102, 110}) {
      settings.max_iter = end;
      part = fitted(source, settings, part, precision);
    }
    EXPECT_TRUE(part == whole);
  }
}

TEST(ManyComponents, GiveTheSameBitsOnAnyThreadsAndTheInverseOfA) {
  const InMemory source(known_mixing(70, 70) * known_sources(70, 1500));
  const auto on = [&](int threads) {
    Progress silent;
    Fit fit(source, {.max_iter = 4, .newt_start = 3}, {}, {"cpu", Precision::Full, threads},
            silent);
    while (fit.stop() == Stop::Running) fit.step();
    return fit.decomposition();
  };
  const Decomposition found = on(3);
  EXPECT_TRUE(found == on(1));
  EXPECT_TRUE((matrix_in(found.unmixing, 70) * matrix_in(found.mixing, 70)).isIdentity(1e-12));
  EXPECT_TRUE(std::ranges::is_sorted(found.log_likelihoods));
}

TEST_F(Synthetic, ARestartFromWAloneGoesOnAtTheSameLikelihood) {
  if (!tests_float64()) GTEST_SKIP() << "the device has no float64";
  const Fitted whole = fitted(source, {.max_iter = 21});
  Decomposition saved = fitted(source, {.max_iter = 20});
  saved.mixing.clear();
  saved.course.reset();
  EXPECT_NEAR(fitted(source, {.max_iter = 1}, saved).log_likelihoods.at(0),
              whole.log_likelihoods[20], 1e-12);
}

TEST_F(Synthetic, ADeadModelOrTermAndASampleOnACentreDoNoHarm) {
  Decomposition start = fitted(source, {.num_models = 2, .max_iter = 1});
  start.course.reset();
  start.gm = {1, 0};
  start.alpha[0] = 0;
  start.mu[4] = 1e4;
  for (const Precision precision : tested_precisions())
    EXPECT_GT(
        recovery(fitted(source, {.num_models = 2, .max_iter = 300}, start, precision), mixing),
        0.99);

  // With the mean at 0 and fix_init, these zeros lie exactly on the middle term's centre.
  MatrixXd centred = MatrixXd::Zero(6, 5001);
  centred.leftCols(5000) = samples.array() - 40;
  EXPECT_GT(recovery(fitted(InMemory(centred),
                            {.max_iter = 400, .do_mean = false, .rho0 = 1, .fix_init = true}, {},
                            Precision::Fast),
                     mixing),
            0.99);
}

TEST_F(Synthetic, WhatCannotBeFittedIsNamed) {
  MatrixXd spoilt = samples;
  spoilt(2, 2100) = NAN;
  EXPECT_ERROR(fitted(InMemory(spoilt), {}), "channel 3 is nan at sample 2101");
  EXPECT_ERROR(fitted(InMemory(samples.leftCols(6)), {}), "6 samples are too few for 6 components");
  EXPECT_ERROR(fitted(InMemory(MatrixXd::Constant(3, 100, 0.1)), {}), "nothing to decompose");
  EXPECT_ERROR(fitted(source, {.num_mix_comps = 0}),
               "num_mix_comps is 0, and must be at least 1 and at most 8");
  EXPECT_ERROR(fitted(source, {}, {.mu = {1, 2}}),
               "the mu that is loaded has 2 numbers, and this fit needs 18");
  EXPECT_ERROR(fitted(source, {}, {.mixing = std::vector<double>(36)}), "singular");
  EXPECT_ERROR(fitted(source, {}, {.comp_list = {1, 2, 3, 4, 5, 7}}),
               "comp_list that is loaded holds 7");
  EXPECT_THAT(fitted(InMemory(samples.leftCols(50)), {.max_iter = 20}).notes,
              testing::HasSubstr("50 samples are few for 6 components"));
}

TEST(Stopping, FollowsEachRule) {
  const auto stop_of = [](const std::vector<double>& likelihoods, double norm, double lrate) {
    Course course{.lrate = lrate};
    for (size_t count = 1; count <= likelihoods.size(); ++count)
      judge_iteration(course, std::span(likelihoods).first(count), norm, {});
    return course.stop;
  };
  EXPECT_EQ(stop_of({1, 1, 1, 1, 1, 1}, 1, 1), Stop::Running);
  EXPECT_EQ(stop_of({1, 1, 1, 1, 1, 1, 1}, 1, 1), Stop::SmallGain);
  EXPECT_EQ(stop_of({1}, 1e-8, 1), Stop::Running);
  EXPECT_EQ(stop_of({1, 2}, 1e-8, 1), Stop::SmallGradient);
  EXPECT_EQ(stop_of({1, 2}, 1, 1e-9), Stop::Running);
  EXPECT_EQ(stop_of({2, 1}, 1, 1e-9), Stop::SmallRate);
}

}  // namespace
}  // namespace hearth::amica
