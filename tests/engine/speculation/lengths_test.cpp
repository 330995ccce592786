#include <numeric>
#include <random>

#include "engine/narrow_model.h"
#include "engine/speculation/lookup.h"
#include "engine/speculation/written.h"

namespace hearth::test {
namespace {

using speculation::Echo;
using speculation::Guesses;
using speculation::Payoff;
using speculation::StepCosts;

TEST(Echoes, AreTheLongestAndOfEqualsTheLatest) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<Token> text(1 + random() % 200);
    const size_t period = 1 + random() % 90;
    for (size_t i = 0; i < text.size(); ++i)
      text[i] =
          i >= period && random() % 60 > 0 ? text[i - period] : static_cast<Token>(random() % 3);
    Echo expected;
    for (int end = 1; end < std::ssize(text); ++end) {
      for (int length = std::max(expected.length, 1); length <= std::min(end, Echo::longest);
           ++length) {
        if (std::equal(text.end() - length, text.end(), text.begin() + end - length))
          expected = {end, length};
      }
    }
    const Echo found = speculation::find_echo(text);
    ASSERT_EQ(std::pair(found.end, found.length), std::pair(expected.end, expected.length));
  }
}

class DraftLengths : public testing::Test {
 protected:
  std::vector<Token> looked_up(const std::vector<Token>& text, int room) {
    const speculation::Writing writing{*sequence, text, greedy, room};
    std::vector<Token> tokens;
    guesses = lookup.propose({&writing, 1}, Payoff(StepCosts(), 1, 8))[0];
    for (const speculation::Guess& guess : guesses) tokens.push_back(guess.token);
    return tokens;
  }

  /// The mean length of a step's draft, where each guess is right with this chance.
  double mean_length(double chance, const Clock& clock) {
    constexpr int tokens = 400;
    Clocked speculator(loaded.engine, std::make_unique<Oracle>(Texts{}, Aim::Wrong, chance), clock);
    const Reply reply = write_on(loaded.engine, *sequence, {1}, seeded, tokens, &speculator).reply;
    return static_cast<double>(reply.drafts.tokens) / tokens;
  }

  LoadedModel loaded{narrow_model({paged_layer}), full_on_cpu, {.context = 512}};
  std::unique_ptr<Sequence> sequence = loaded.engine.open_sequence();
  speculation::Lookup lookup;
  Guesses guesses;
};

TEST_F(DraftLengths, LookupGoesOnAsTheTextDidAndRoundACircle) {
  using testing::ElementsAre;
  EXPECT_THAT(looked_up({1, 2, 3, 4, 5, 9, 2, 7, 1, 2}, 3), ElementsAre(3, 4, 5));
  EXPECT_THAT(looked_up({7, 1, 2, 1, 2}, 5), ElementsAre(1, 2, 1, 2, 1));
  EXPECT_THAT(looked_up({1, 2, 3}, 5), ElementsAre());
  EXPECT_THAT(looked_up({1, 2, 1}, 0), ElementsAre());
}

TEST_F(DraftLengths, LookupLearnsEachLengthOfEchoApart) {
  looked_up({1, 2, 3, 1}, 2);
  for (int i = 0; i < 200; ++i) {
    lookup.learn(guesses[0], i % 10 > 0);
    lookup.learn(guesses[1], i % 10 == 0);
  }
  looked_up({4, 5, 6, 4}, 2);
  EXPECT_NEAR(guesses[0].chance, 0.9, 0.03);
  EXPECT_NEAR(guesses[1].chance, 0.1, 0.03);
}

// Strata's figures for a mixture that misses experts: 1.75, 2.4 and 3.05 for 2, 3 and 4 tokens.
double with_misses(int rows) {
  return 1000 * (rows == 1 ? 1 : 0.45 + 0.65 * rows);
}

TEST_F(DraftLengths, FollowTheAcceptanceAndTheCostDownToNone) {
  const auto cheap = [](int rows) { return 1000 * (0.88 + 0.12 * rows); };
  EXPECT_NEAR(mean_length(0.6, cheap), 3, 0.7);  // 2.18 tokens for 1.36 steps
  EXPECT_GT(mean_length(0.98, cheap), 6.5);
  EXPECT_LT(mean_length(0.03, cheap), 0.1);
  EXPECT_LT(mean_length(0.6, with_misses), 0.15);
  EXPECT_GT(mean_length(0.95, with_misses), 2);
}

TEST_F(DraftLengths, StopShortOfARowThatCostsMuchMore) {
  EXPECT_NEAR(mean_length(0.85, [](int rows) { return rows <= 4 ? 1000 + 50 * rows : 2200; }), 3,
              0.5);
}

TEST(StepCosts, AreLearnedThroughNoiseDriftAndInterruptions) {
  std::mt19937 random(1);
  std::lognormal_distribution<> noise(0, 0.1);
  StepCosts costs;
  double slowness = 1e-6;
  for (int step = 0; step < 3000; ++step) {
    const int rows = 1 + step / 10 % 4;
    slowness *= 1.001;
    costs.record(rows, slowness * with_misses(rows) * noise(random) * (step % 101 == 0 ? 50 : 1));
  }
  EXPECT_NEAR(costs.seconds(4) / (slowness * with_misses(4)), 1, 0.1);
  for (const int rows : {2, 3, 4})
    EXPECT_NEAR(costs.seconds(rows) / costs.seconds(1), with_misses(rows) / 1000, 0.08 * rows);
  EXPECT_LT(costs.doubt(1), 0.1);
  EXPECT_GT(costs.doubt(8), 0.2);  // which has never run
}

TEST(StepCosts, ThatWereTooHighToTryAreTriedAgainInTime) {
  StepCosts costs;
  const auto rows_chosen = [&] {
    Payoff payoff(costs, 1, 8);
    payoff.offer(std::vector<Guesses>{{{0, 0.6}}});
    return payoff.best().rows;
  };
  for (int step = 0; step < 200; ++step) costs.record(1 + step % 2, 1 + step % 2);
  ASSERT_EQ(rows_chosen(), 1);
  int steps = 0;
  for (; rows_chosen() == 1 && steps < 2000; ++steps) costs.record(1, 1);
  EXPECT_GT(steps, 100);
  EXPECT_LT(steps, 2000);
}

TEST(Payoffs, ShareTheRowsAsTryingEveryWayWould) {
  std::mt19937 random(1);
  std::uniform_real_distribution<> uniform;
  for (int trial = 0; trial < 300; ++trial) {
    StepCosts costs;
    for (int step = 0; step < 40; ++step)
      costs.record(1 + step % 8, 1 + step % 8 * uniform(random));
    std::vector<Guesses> each(2);
    for (Guesses& guesses : each) {
      for (size_t left = random() % 7; left > 0; --left) guesses.push_back({0, uniform(random)});
    }
    const auto seconds = [&](int rows) {  // as Payoff hopes
      double most = 0;
      for (int fewer = 2; fewer <= rows; ++fewer)
        most = std::max(most, costs.seconds(fewer) / std::exp(costs.doubt(fewer)));
      return most;
    };
    const auto tokens = [&](size_t reply, int length) {
      double sum = 1;
      for (int i = length - 1; i >= 0; --i) sum = 1 + each[reply][i].chance * sum;
      return sum;
    };
    double best = 0;
    for (int one = 0; one <= std::ssize(each[0]); ++one) {
      for (int other = 0; other <= std::ssize(each[1]) && one + other <= 6; ++other)
        best = std::max(best, (tokens(0, one) + tokens(1, other)) / seconds(2 + one + other));
    }
    Payoff payoff(costs, 2, 8);
    payoff.offer(each);
    const Payoff::Choice choice = payoff.best();
    ASSERT_NEAR(choice.tokens_a_second, best, 1e-9);
    ASSERT_NEAR(
        (tokens(0, choice.lengths[0]) + tokens(1, choice.lengths[1])) / seconds(choice.rows), best,
        1e-9);
  }
}

TEST(Payoffs, KeepEachRepliesBetterGuesses) {
  Payoff payoff(StepCosts(), 2, 8);
  payoff.offer(std::vector<Guesses>{{{1, 0.9}}, {{2, 0.3}, {2, 0.3}}});
  payoff.offer(std::vector<Guesses>{{{3, 0.5}, {3, 0.5}}, {{4, 0.8}}});
  EXPECT_EQ(payoff.guesses(0)[0].token, 1);
  EXPECT_EQ(payoff.guesses(1)[0].token, 4);
}

}  // namespace
}  // namespace hearth::test
