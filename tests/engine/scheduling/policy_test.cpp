#include "engine/scheduling/policy.h"

#include <numeric>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "support/tiny_model.h"

namespace hearth::scheduling {
namespace {

using testing::ElementsAre;

constexpr Claim decoding_claim{.unread = 1, .patience = 1000};
constexpr Demand decoding_demand{.decodes = true};
constexpr Budget some_budget{.patient = 512, .hurried = 64};

Claim fresh_claim(int tokens) {
  return {.unread = tokens, .patience = tokens};
}

Demand reading_demand(int tokens) {
  return {.rows = tokens, .awaited = tokens};
}

std::optional<Admission> admitted(std::vector<Claim> waiting, std::vector<Claim> running) {
  return next_admission(waiting, running, /*slots=*/2);
}

std::vector<int> rows_for(std::vector<Demand> demands, int step_rows = 512) {
  return share_rows(demands, some_budget, step_rows);
}

TEST(Admitting, GoesByArrivalUnlessAJobIsMuchShorterThanAllAhead) {
  EXPECT_EQ(admitted({}, {}), std::nullopt);
  EXPECT_EQ(admitted({fresh_claim(5000), fresh_claim(4000)}, {}), Admission{0});
  EXPECT_EQ(admitted({fresh_claim(5000), fresh_claim(4000), fresh_claim(20)}, {}), Admission{2});
  EXPECT_EQ(admitted({fresh_claim(30), fresh_claim(4000), fresh_claim(20)}, {}), Admission{0});
  EXPECT_EQ(admitted({{.unread = 5000, .patience = 50}, fresh_claim(20)}, {}), Admission{0});
}

TEST(Admitting, DisplacesOnlyTheLongestPromptThatIsStillPatient) {
  const std::vector<Claim> brief{fresh_claim(20)};
  EXPECT_EQ(admitted(brief, {fresh_claim(9000), fresh_claim(5000)}), (Admission{0, 0}));
  EXPECT_EQ(admitted(brief, {{.unread = 9000}, fresh_claim(5000)}), (Admission{0, 1}));
  EXPECT_EQ(admitted(brief, {decoding_claim, decoding_claim}), std::nullopt);
  EXPECT_EQ(admitted({fresh_claim(4000)}, {fresh_claim(5000), decoding_claim}), std::nullopt);
}

TEST(CountingPages, SharesOnlyWholePagesOfACommonStart) {
  const std::vector<Token> text = test::tiny_tokens(200), other = test::tiny_tokens(65, 1);
  const std::span<const Token> texts[] = {text, other, std::span(text).first(130)};
  EXPECT_EQ(pages_for(texts), 4 + 2 + 1);
}

TEST(SharingRows, GivesALonePromptWholeStepsOfEvenLength) {
  EXPECT_THAT(rows_for({reading_demand(5120)}), ElementsAre(512));
  EXPECT_THAT(rows_for({reading_demand(520)}), ElementsAre(320));
  EXPECT_THAT(rows_for({reading_demand(100)}), ElementsAre(100));
}

TEST(SharingRows, KeepsAStepShortWhileSomeoneAwaitsAToken) {
  EXPECT_THAT(rows_for({decoding_demand, decoding_demand}), ElementsAre(1, 1));
  EXPECT_THAT(rows_for({reading_demand(5000), decoding_demand}), ElementsAre(63, 1));
  EXPECT_THAT(rows_for({reading_demand(5000), reading_demand(20)}), ElementsAre(44, 20));
  EXPECT_THAT(rows_for({reading_demand(5000), reading_demand(2000)}), ElementsAre(128, 384));
}

RC_GTEST_PROP(SharingRows, FitsTheStepAndStopsNeitherADecoderNorTheOldestPrompt, ()) {
  const auto any = [](int least, int most) {
    return *rc::gen::resize(100, rc::gen::inRange(least, most + 1));
  };
  const int step_rows = any(1, 300);
  std::vector<Demand> demands(any(1, std::min(step_rows, 40)));
  for (Demand& demand : demands) {
    demand.decodes = any(0, 1) == 1;
    demand.scores = !demand.decodes && any(0, 3) == 0;
    demand.rows = demand.decodes ? 1 : any(1, 600);
    demand.awaited = demand.rows + any(0, 600);
  }
  const std::vector<int> rows = share_rows(demands, {any(16, 600), any(16, 600)}, step_rows);

  RC_ASSERT(std::reduce(rows.begin(), rows.end()) <= step_rows);
  int scoring = 0;
  bool is_oldest = true;
  for (size_t i = 0; i < rows.size(); ++i) {
    const bool must_move = demands[i].decodes || std::exchange(is_oldest, false);
    RC_ASSERT(rows[i] >= (must_move ? 1 : 0));
    RC_ASSERT(rows[i] <= demands[i].rows);
    if (demands[i].scores) scoring += rows[i];
  }
  RC_ASSERT(scoring <= max_scoring_rows);
}

/// A machine on which a step takes a fixed time, and more for each row.
struct Imagined {
  double seconds_a_step, seconds_a_row;

  double seconds(int rows) const { return seconds_a_step + rows * seconds_a_row; }

  /// The chunk that a pace comes to within a few steps.
  int settled(int Budget::* which, int step_rows) const {
    Pace pace;
    const auto rows = [&] { return std::min(pace.budget().*which, step_rows); };
    for (int step = 0; step < 4; ++step) pace.record(rows(), seconds(rows()));
    return rows();
  }
};

TEST(Pacing, FillsAFastGpusStepsYetKeepsOthersTokensComing) {
  const Imagined gpu{.seconds_a_step = 4e-3, .seconds_a_row = 40e-6};
  EXPECT_EQ(gpu.settled(&Budget::patient, 4096), 4096);
  EXPECT_NEAR(gpu.seconds(gpu.settled(&Budget::hurried, 4096)), 0.05, 0.005);
}

TEST(Pacing, KeepsLongChunksAfterAShortStepWhereExpertsAreStreamed) {
  Pace pace;
  pace.record(4096, 0.3);
  pace.record(20, 0.06);
  EXPECT_GE(pace.budget().patient, 4096);
  pace.record(2000, 2);
  EXPECT_LE(pace.budget().patient, 1000);
}

TEST(Pacing, ShortensChunksAsTheProcessorGetsSlower) {
  const Imagined usual{.seconds_a_step = 0.03, .seconds_a_row = 6e-3};
  EXPECT_EQ(usual.settled(&Budget::patient, 512), 256);
  EXPECT_EQ(usual.settled(&Budget::hurried, 512), 64);
  const Imagined slow{.seconds_a_step = 0.2, .seconds_a_row = 0.04};
  EXPECT_NEAR(slow.seconds(slow.settled(&Budget::patient, 512)), 4.5, 0.5);
  EXPECT_EQ(slow.settled(&Budget::hurried, 512), 16);
}

}  // namespace
}  // namespace hearth::scheduling
