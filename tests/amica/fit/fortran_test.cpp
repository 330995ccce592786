#include <cmath>

#include "amica/fit/course.h"
#include "amica/fit/helpers.h"

// Against the results of AMICA 1.5's Fortran source on EEGLAB's sample recording.

namespace hearth::amica {
namespace {

class Fortran : public testing::Test {
 protected:
  void SetUp() override {
    if (!test::outside_data("amica/eeglab_data.fdt"))
      GTEST_SKIP() << "HEARTH_TEST_DATA has no amica/";
    recording = matrix_in(numbers<float>("eeglab_data.fdt"), 32);
  }

  template <class T = double>
  static std::vector<double> numbers(const std::string& name) {
    const std::string bytes = read_file(*test::outside_data("amica/" + name), 1 << 24);
    std::vector<T> items(bytes.size() / sizeof(T));
    std::memcpy(items.data(), bytes.data(), bytes.size());
    return {items.begin(), items.end()};
  }

  static Decomposition start(const std::string& folder = "init_1model") {
    return {.mixing = numbers(folder + "/A"),
            .mu = numbers(folder + "/mu"),
            .sbeta = numbers(folder + "/sbeta")};
  }

  static double distance(const std::vector<double>& found, const std::string& file) {
    const std::vector<double> expected = numbers("reference/" + file);
    return found.size() == expected.size() ? (matrix_in(found, 1) - matrix_in(expected, 1))
                                                 .cwiseAbs()
                                                 .maxCoeff<Eigen::PropagateNaN>()
                                           : INFINITY;
  }

  /// The limits are 100 times what a separate NumPy implementation differs by.
  void expect_elements(const std::string& run, const Fitted& fit, double likelihood,
                       double matrices, double shapes, double mu) const {
    const auto expect = [&](const char* name, const std::vector<double>& found, double limit) {
      EXPECT_LE(distance(found, run + "/" + name), limit) << name;
    };
    expect("S", fit.sphere, 1e-11), expect("mean", fit.mean, 1e-11),
        expect("LL", fit.log_likelihoods, likelihood);
    expect("A", fit.mixing, matrices), expect("W", fit.unmixing, matrices),
        expect("c", fit.c, matrices), expect("gm", fit.gm, matrices);
    expect("alpha", fit.alpha, shapes), expect("sbeta", fit.sbeta, shapes),
        expect("rho", fit.rho, shapes), expect("mu", fit.mu, mu);
  }

  Fitted fit(const Settings& settings, const Decomposition& from = start(),
             Precision precision = tested_precisions().front()) const {
    return fitted(InMemory(recording), settings, from, precision);
  }

  MatrixXd recording;
};

TEST_F(Fortran, MatchesEveryElementOfShortRuns) {
  if (!tests_float64()) GTEST_SKIP() << "the device has no float64";
  expect_elements("step1", fit({.max_iter = 1}), 4e-14, 1e-12, 2e-11, 5e-8);
  expect_elements("newton3", fit({.max_iter = 3, .newt_start = 2}), 8e-10, 6e-9, 3e-7, 1e-6);
  expect_elements("pca20_newton3",
                  fit({.max_iter = 3, .pcakeep = 20, .newt_start = 2}, start("init_pca20")), 4e-10,
                  4e-9, 2e-7, 2e-6);
  expect_elements("models2_newton3",
                  fit({.num_models = 2, .max_iter = 3, .newt_start = 2}, start("init_2models")),
                  3e-10, 2e-7, 2e-7, 5e-5);
}

// A sample near a term's centre sways mu, so after the first step float32 keeps few digits. The
// limits there are about 10 times what the CPU differs by.
TEST_F(Fortran, FollowsShortRunsInFloat32) {
  const auto expect_run = [&](const std::string& run, const Settings& settings, const char* from,
                              double likelihood, double unmixing) {
    const Fitted found = fit(settings, start(from), Precision::Fast);
    EXPECT_LE(distance(found.log_likelihoods, run + "/LL"), likelihood) << run;
    EXPECT_LE(distance(found.unmixing, run + "/W"), unmixing) << run;
  };
  expect_run("step1", {.max_iter = 1}, "init_1model", 1e-6, 1e-6);
  expect_run("newton3", {.max_iter = 3, .newt_start = 2}, "init_1model", 2e-5, 1e-4);
  expect_run("pca20_newton3", {.max_iter = 3, .pcakeep = 20, .newt_start = 2}, "init_pca20", 1e-6,
             2e-5);
  expect_run("models2_newton3", {.num_models = 2, .max_iter = 3, .newt_start = 2}, "init_2models",
             3e-5, 7e-4);
}

TEST_F(Fortran, MatchesTheLikelihoodOfTheOtherFamilies) {
  for (const auto& [type, expected] : {std::pair{2, -3.464955673889},
                                       {3, -3.467947814609},
                                       {1, -3.475947034103},
                                       {4, -3.513161335858}}) {
    const Settings settings{.pdftype = type, .max_iter = 3, .newt_start = 2, .fix_init = true};
    for (const Precision precision : tested_precisions()) {
      EXPECT_NEAR(fit(settings, {}, precision).log_likelihoods[2], expected,
                  precision == Precision::Full ? 1e-11 : 1e-6)
          << type;
    }
  }
}

TEST_F(Fortran, RejectsTheSameSamples) {
  const Fitted found = fit({.max_iter = 10, .do_reject = true});
  for (const auto& [number, count] : {std::pair{2, "399 of"}, {5, "569 of"}, {8, "625 of"}})
    EXPECT_THAT(found.iterations[number - 1].events,
                testing::ElementsAre(testing::StartsWith(count)));
  EXPECT_LE(distance(found.log_likelihoods, "reject10/LL"), 8e-5);
  EXPECT_LE(distance(found.sample_likelihoods, "reject10/LLt"), 0.5);  // of about 110
}

// Rounding grows so fast here that a start which differs in its last bits now and then ends 1e-4
// away, where most end within 2e-5. So the middle one of three is judged.
TEST_F(Fortran, FollowsTwoModelsForAHundredIterations) {
  const std::vector<double> expected = numbers("reference/models2_100/W");
  std::vector<double> likelihoods;
  for (const double nudge : {0.0, 3e-15, 6e-15}) {
    Decomposition from = start("init_2models");
    from.mu[0] *= 1 + nudge;
    const Fitted found = fit({.num_models = 2, .max_iter = 100}, from);
    likelihoods.push_back(found.log_likelihoods.back());
    for (const int first : {0, 32}) {
      EXPECT_GE(matched_cosines(matrix_in(found.unmixing, 32).middleCols(first, 32),
                                matrix_in(expected, 32).middleCols(first, 32))
                    .minCoeff(),
                0.999);
    }
  }
  std::ranges::sort(likelihoods);
  EXPECT_NEAR(likelihoods[1], -3.3549811, 1e-4);
}

TEST_F(Fortran, HasTheSameRatesGivenItsLikelihoods) {
  const std::vector<double> likelihoods = numbers("reference/full2000/LL");
  const std::string log =
      read_file(*test::outside_data("amica/reference/full2000/out.txt"), 1 << 20);
  const Settings settings;
  Course course{.lrate = 0.05, .lrate0 = 0.05, .newtrate = 1};
  for (int number = 1; number <= 2000; ++number) {
    ASSERT_NE(log.find(fmt::format(" iter {:5} lrate = {:13.10f}", number, course.lrate)),
              std::string::npos)
        << number;
    judge_iteration(course, std::span(likelihoods).first(number), 1, settings);
    if (moves_mixing(number, settings)) ramp_up(course, number >= 50, settings);
  }
  EXPECT_EQ(course.stop, Stop::Running);
}

TEST_F(Fortran, IsMatchedAfter2000IterationsInBothPrecisions) {
  for (const Precision precision : tested_precisions()) {
    const Fitted found = fit({}, start(), precision);
    const VectorXd cosines = matched_cosines(matrix_in(found.unmixing, 32),
                                             matrix_in(numbers("reference/full2000/W"), 32));
    EXPECT_GE(found.log_likelihoods.back(), -3.3977350 - 1e-4);
    EXPECT_GE(cosines.mean(), 0.999);
    EXPECT_GE(cosines.minCoeff(), 0.99);
    RecordProperty(
        precision == Precision::Full ? "float64" : "float32",
        fmt::format("{} iterations, LL {:.7f}, mean {:.6f}, worst {:.6f}", found.iterations.size(),
                    found.log_likelihoods.back(), cosines.mean(), cosines.minCoeff()));
  }
}

TEST_F(Fortran, FindsTheRankThatItMissesAndIgnoresTheUnit) {
  if (!tests_float64()) GTEST_SKIP() << "the device has no float64";
  const MatrixXd referenced =
      (recording.cast<float>().rowwise() - recording.cast<float>().colwise().mean()).cast<double>();
  EXPECT_EQ(fitted(InMemory(referenced), {.max_iter = 1}).components, 31);
  const Fitted in_volts = fitted(InMemory(1e-7 * recording), {.max_iter = 1}, start());
  EXPECT_NEAR(in_volts.log_likelihoods[0], -3.513043971350 - std::log(1e-7), 1e-10);
}

TEST_F(Fortran, StaysFiniteWhereItDoesNot) {
  MatrixXd with_tail = MatrixXd::Zero(32, recording.cols() + 600);
  with_tail.leftCols(recording.cols()) = recording;
  for (const Precision precision : tested_precisions()) {
    const Fitted found = fitted(InMemory(with_tail), {.max_iter = 150}, start(), precision);
    EXPECT_GT(found.log_likelihoods.back(), -3.41);
    EXPECT_THAT(found.notes, testing::HasSubstr("only repeat the one before"));
  }
  EXPECT_GT(fit({.max_iter = 60, .lrate = 1}).log_likelihoods.back(), -3.45);
}

}  // namespace
}  // namespace hearth::amica
