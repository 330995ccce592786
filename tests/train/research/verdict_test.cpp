#include "train/research/verdict.h"

#include <cmath>
#include <random>
#include <vector>

#include "support/helpers.h"

namespace hearth::train {
namespace {

SeedNoise noise_of(const std::vector<double>& scores, int times = 1) {
  SeedNoise noise;
  for (int i = 0; i < times; ++i) noise.add(scores);
  return noise;
}

TEST(SeedNoise, MarginsFollowTheTablesOfStudentsT) {
  // Each set has a deviation of 1 and two degrees of freedom.
  for (const auto& [sets, t] : {std::pair{1, 4.303}, {2, 2.776}, {3, 2.447}, {15, 2.042}}) {
    EXPECT_DOUBLE_EQ(noise_of({4, 5, 6}, sets).deviation(), 1);
    EXPECT_NEAR(noise_of({4, 5, 6}, sets).margin(2, 2), t, 0.002);
  }
}

TEST(CompareScores, ChanceAloneIsKeptOnceInForty) {
  std::mt19937 generator(1);
  std::normal_distribution<double> score(1, 0.001);
  const auto three = [&] {
    return std::vector{score(generator), score(generator), score(generator)};
  };
  int kept = 0;
  for (int i = 0; i < 20'000; ++i) {
    const std::vector<double> best = three();
    kept += compare_scores(three(), best, noise_of(best)).verdict == Verdict::Keep;
  }
  EXPECT_NEAR(kept, 500, 70);
}

TEST(CompareScores, ATrialsOwnSpreadCountsOnlyAgainstIt) {
  const std::vector best{0.999, 1.0, 1.001};
  const auto verdict = [&](const std::vector<double>& trial) {
    return compare_scores(trial, best, noise_of(best)).verdict;
  };
  EXPECT_EQ(verdict({0.969, 0.97, 0.971}), Verdict::Keep);
  EXPECT_EQ(verdict({0.91, 1.0, 1.0}), Verdict::TooClose);
  EXPECT_EQ(verdict({1.09, 1.0, 1.0}), Verdict::Discard);
}

TEST(CompareScores, ATieWithoutNoiseIsNotKept) {
  const std::vector same{1.0, 1.0, 1.0};
  EXPECT_EQ(compare_scores(same, same, noise_of(same)).verdict, Verdict::TooClose);
}

}  // namespace
}  // namespace hearth::train
