#include "engine/scheduling/batcher.h"

#include <cmath>
#include <deque>
#include <numeric>
#include <random>

#include "engine/scheduling/stepper.h"
#include "support/loaded_model.h"

namespace hearth::test {
namespace {

using JobEnd = Outcome::End;

Stepper narrow_stepper(int slots, int pool_tokens = 16'384) {
  return {Rig::of(narrow_model(hybrid_layers), 4096, pool_tokens), {.slots = slots}};
}

/// On a tiny model with each kind of state.
class SameReply : public testing::TestWithParam<const char*> {
 protected:
  static constexpr int context = 384;

  std::shared_ptr<Rig> rig_with(int pool_tokens) const {
    const fs::path path = TinyModel(GetParam()).write(dir_.path() / "model");
    return Rig::of(Model(Checkpoint::open(path)), context, pool_tokens);
  }

  /// Runs prompts of these lengths, each of which arrives a step after the one before.
  static void expect_plain_replies(Stepper& stepper, const std::vector<int>& lengths, int tokens) {
    std::vector<std::vector<Token>> expected;
    std::vector<std::shared_ptr<Heard>> heard;
    for (const int length : lengths) {
      Order order(tiny_tokens(length, length), tokens, length);
      order.job.sampling.repeat_penalty = 1.2;
      expected.push_back(stepper.rig->plain_reply(order.job));
      heard.push_back(stepper.add(std::move(order)));
      stepper.step();
    }
    stepper.finish();
    for (size_t i = 0; i < heard.size(); ++i) EXPECT_EQ(heard[i]->tokens, expected[i]) << i;
  }

 private:
  TempDir dir_;
};

TEST_P(SameReply, ComesAloneInABatchAndFromTheCache) {
  Stepper stepper(rig_with(4096), {.slots = 4});
  expect_plain_replies(stepper, {170}, 20);
  expect_plain_replies(stepper, {1, 200, 9, 65, 2, 130}, 20);
  const uint64_t read = stepper.status.read_tokens;
  expect_plain_replies(stepper, {170, 200}, 20);
  EXPECT_LE(stepper.status.read_tokens - read, 2 * 16);
}

TEST_P(SameReply, ComesAfterParkingWhetherOrNotTheStateWasKept) {
  const std::shared_ptr<Rig> rig = rig_with(context);
  const auto tokens_read = [&](uint64_t ram_bytes) {
    Stepper stepper(rig, {.slots = 4, .cache = {.ram_bytes = ram_bytes}});
    expect_plain_replies(stepper, {60, 61, 100, 30}, 110);
    EXPECT_GT(stepper.status.parked, 0);
    return stepper.status.read_tokens;
  };
  EXPECT_EQ(tokens_read(64 << 20), 60 + 61 + 100 + 30);
  EXPECT_GT(tokens_read(0), 60 + 61 + 100 + 30);
}

TEST_P(SameReply, ComesToJobsThatReadTheirCommonStartOnce) {
  Stepper stepper(rig_with(4096), {.slots = 4});
  const std::vector<Token> start = tiny_tokens(250);
  std::vector<std::vector<Token>> expected;
  std::vector<std::shared_ptr<Heard>> heard;
  for (int i = 0; i < 6; ++i) {  // three choices each of two prompts, and more than the slots
    Order order(followed_by(start, tiny_tokens(60, 1 + i / 3)), 10, i);
    expected.push_back(stepper.rig->plain_reply(order.job));
    heard.push_back(stepper.add(std::move(order)));
  }
  stepper.finish();
  for (size_t i = 0; i < heard.size(); ++i) EXPECT_EQ(heard[i]->tokens, expected[i]) << i;
  EXPECT_LE(stepper.status.read_tokens, 250 + 2 * 60 + 4 * 16);
  EXPECT_EQ(stepper.status.read_tokens + stepper.status.reused_tokens, 6 * 310);
}

INSTANTIATE_TEST_SUITE_P(On, SameReply, testing::Values("llama", "gemma3", "qwen35"),
                         [](const auto& test) { return test.param; });

TEST(Batching, ReadsATurnInOneStepThoughItTakesCheckpoints) {
  Stepper stepper = narrow_stepper(1);
  const auto steps_for = [&](const std::vector<Token>& prompt, std::vector<int> boundaries) {
    Order order(prompt, 1);
    order.job.boundaries = std::move(boundaries);
    const std::vector<Token> expected = stepper.rig->plain_reply(order.job);
    const uint64_t before = stepper.status.steps;
    EXPECT_EQ(stepper.run(std::move(order))->tokens, expected);
    return stepper.status.steps - before;
  };
  const std::vector<Token> prompt = tiny_tokens(60);
  EXPECT_EQ(steps_for(prompt, {10, 30, 55}), 1);
  for (const int shared : {55, 30, 10}) {
    const uint64_t reused = stepper.status.reused_tokens;
    steps_for(followed_by({prompt.begin(), prompt.begin() + shared}, tiny_tokens(3, shared)), {});
    EXPECT_EQ(stepper.status.reused_tokens - reused, shared);
  }
}

TEST(Batching, DecodesAllItsSlotsInOneRecordedStep) {
  Stepper stepper = narrow_stepper(8);
  for (int i = 0; i < 8; ++i) stepper.add({tiny_tokens(2, i), 50});
  while (stepper.status.picked_tokens < 3 * 8) stepper.step();
  const JobQueue::Status before = stepper.status;
  const int unreplayed = stepper.rig->unreplayed_steps;
  for (int i = 0; i < 30; ++i) stepper.step();
  EXPECT_EQ(stepper.status.picked_tokens - before.picked_tokens, 30 * 8);
  EXPECT_EQ(stepper.status.read_tokens, before.read_tokens);
  EXPECT_EQ(stepper.rig->unreplayed_steps, unreplayed);
  EXPECT_DOUBLE_EQ(stepper.status.pool_share, 8.0 * page_tokens / 16'384);
}

TEST(Batching, GivesADecoderATokenInEveryStepOfAnothersPrompt) {
  Stepper stepper = narrow_stepper(2);
  const auto talker = stepper.add({tiny_tokens(1), std::nullopt});
  stepper.step();
  const auto reader = stepper.add({tiny_tokens(1000, 1), 1});
  while (!reader->ended()) stepper.step();
  EXPECT_EQ(talker->tokens.size(), stepper.status.steps);
}

TEST(Batching, LetsAShortJobPassLongPromptsThatHoldEverySlot) {
  Stepper stepper = narrow_stepper(2);
  const auto first = stepper.add({tiny_tokens(1500, 1), 1});
  const auto second = stepper.add({tiny_tokens(1500, 2), 1});
  stepper.add({tiny_tokens(1500, 3), 1});
  for (int i = 0; i < 3; ++i) stepper.step();
  const auto brief = stepper.add({tiny_tokens(20, 4), 3});
  for (int i = 0; i < 6; ++i) stepper.step();
  EXPECT_TRUE(brief->ended());
  EXPECT_FALSE(first->ended() || second->ended());
  stepper.finish();
  EXPECT_EQ(stepper.status.read_tokens, 3 * 1500 + 20);
}

TEST(Batching, FinishesALongPromptThoughShortJobsNeverStopComing) {
  for (const int slots : {1, 3}) {
    Stepper stepper = narrow_stepper(slots);
    const auto lengthy = stepper.add({tiny_tokens(1000), 1});
    std::deque<std::shared_ptr<Heard>> others;
    int arrivals = 0;
    while (!lengthy->ended() && stepper.status.steps < 500) {
      std::erase_if(others, [](const auto& other) { return other->ended(); });
      while (others.size() < 6) others.push_back(stepper.add({tiny_tokens(30, ++arrivals), 2}));
      stepper.step();
    }
    EXPECT_TRUE(lengthy->ended());
    EXPECT_GT(arrivals, 6);
  }
}

TEST(Batching, HoldsBackAPromptThatThePoolCannotHoldYet) {
  Stepper stepper(Rig::of(narrow_model(hybrid_layers), 1024), {.slots = 4});
  for (int i = 0; i < 3; ++i) stepper.add({tiny_tokens(700, i), 10});
  stepper.finish();
  EXPECT_EQ(stepper.status.parked, 0);
  EXPECT_EQ(stepper.status.picked_tokens, 30);
}

TEST(Batching, RereadsOnlyWhatFollowsTheLastBoundaryInCommon) {
  Stepper stepper = narrow_stepper(2);
  const std::vector<Token> text = tiny_tokens(900);
  const auto reused_after = [&](int common, std::vector<int> boundaries) {
    Order order(followed_by({text.begin(), text.begin() + common}, tiny_tokens(50, common)), 2);
    order.job.boundaries = std::move(boundaries);
    return stepper.run(std::move(order))->outcome().reused_tokens;
  };
  EXPECT_EQ(reused_after(900, {300, 500, 800, 945}), 0);
  EXPECT_EQ(reused_after(810, {300, 500, 800, 855}), 800);  // an edited message
  EXPECT_EQ(reused_after(305, {300, 350}), 300);            // another conversation
}

TEST(Batching, CancelsWithinAStepAndKeepsWhatWasRead) {
  Stepper stepper = narrow_stepper(1);
  const auto running = stepper.add({tiny_tokens(1000), 5});
  const auto queued = stepper.add({tiny_tokens(1000, 1), 5});
  for (int i = 0; i < 4; ++i) stepper.step();
  const uint64_t read = stepper.status.read_tokens;
  running->cancel.request_stop();
  queued->cancel.request_stop();
  stepper.step();
  ASSERT_TRUE(running->ended() && queued->ended());
  EXPECT_EQ(running->outcome().end, JobEnd::Cancelled);
  EXPECT_EQ(queued->outcome().end, JobEnd::Cancelled);
  EXPECT_EQ(stepper.status.read_tokens, read);
  EXPECT_EQ(stepper.status.running, 0);
  EXPECT_EQ(stepper.run({tiny_tokens(1000), 5})->outcome().reused_tokens, read);
}

TEST(Batching, LetsAnotherGoOnFromWhereACancelledLeaderStopped) {
  Stepper stepper = narrow_stepper(4);
  const auto leader = stepper.add({tiny_tokens(1000), 5});
  for (int i = 0; i < 2; ++i) stepper.add({tiny_tokens(1000), 5});
  for (int i = 0; i < 4; ++i) stepper.step();
  leader->cancel.request_stop();
  stepper.finish();
  EXPECT_EQ(stepper.status.picked_tokens, 10);
  EXPECT_LE(stepper.status.read_tokens, 1000 + 16);
}

TEST(Batching, EndsAJobAtWhicheverLimitComesFirst) {
  Stepper stepper(Rig::of(narrow_model(hybrid_layers), 128), {.slots = 2});
  const auto ending = [&](Order order) {
    const auto heard = stepper.run(std::move(order));
    EXPECT_EQ(heard->outcome().tokens, std::ssize(heard->tokens));
    return std::pair(heard->outcome().end, heard->outcome().tokens);
  };
  EXPECT_EQ(ending({tiny_tokens(100), 0}), std::pair(JobEnd::MaxTokens, 0));
  EXPECT_EQ(stepper.status.read_tokens, 100);
  EXPECT_EQ(ending({tiny_tokens(100), 10}), std::pair(JobEnd::MaxTokens, 10));
  EXPECT_EQ(ending({tiny_tokens(100), std::nullopt}), std::pair(JobEnd::ContextFull, 29));
  EXPECT_EQ(ending({tiny_tokens(128), 5}), std::pair(JobEnd::ContextFull, 1));
  Order stopping(tiny_tokens(100), 3);
  stopping.heard->goes_on = [](int tokens) { return tokens < 3; };
  EXPECT_EQ(ending(std::move(stopping)), std::pair(JobEnd::Stopped, 3));
}

double log_probability(std::span<const float> logits, Token token) {
  double total = 0;
  for (const double logit : logits) total += std::exp(logit);
  return logits[token] - std::log(total);
}

TEST(Batching, ScoresEachTokenOnceThoughThePromptIsCachedAndTheJobIsParked) {
  Stepper stepper = narrow_stepper(1);
  const std::vector<Token> prompt = tiny_tokens(400);
  stepper.run({prompt, 1});
  Order order(prompt, 4);
  order.job.scores_prompt = true;
  order.job.alternatives = 2;
  const auto heard = stepper.add(std::move(order));
  for (int i = 0; i < 2; ++i) stepper.step();
  stepper.run({tiny_tokens(5, 1), 1});
  EXPECT_EQ(stepper.status.parked, 1);

  const std::vector<Token> text = followed_by(prompt, heard->tokens);
  const std::vector<float> logits = stepper.rig->plain_logits(text);
  const size_t width = stepper.rig->vocabulary();
  ASSERT_EQ(heard->scores.size(), 399);
  ASSERT_EQ(heard->picks.size(), 4);
  for (size_t i = 0; i + 1 < text.size(); ++i) {
    const Pick& pick = i < 399 ? heard->scores[i] : heard->picks[i - 399];
    const auto row = std::span(logits).subspan(i * width, width);
    ASSERT_EQ(pick.token, text[i + 1]);
    ASSERT_NEAR(pick.logprob, log_probability(row, pick.token), 1e-3) << i;
    ASSERT_EQ(pick.alternatives.size(), 2);
    ASSERT_EQ(pick.alternatives[0].token, std::ranges::max_element(row) - row.begin()) << i;
  }
}

TEST(Batching, KeepsAConstraintInStepThroughParking) {
  Stepper stepper(Rig::of(narrow_model(hybrid_layers), 256), {.slots = 2});
  stepper.add({tiny_tokens(60), 150});
  Order order(tiny_tokens(60, 1), 150);
  order.job.constraint = std::make_unique<CountingUp>(150);
  std::vector<Token> expected(150);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(stepper.run(std::move(order))->tokens, expected);
  EXPECT_GT(stepper.status.parked, 0);
}

TEST(Batching, FailsOnlyTheJobThatIsAtFault) {
  Stepper stepper = narrow_stepper(8);
  std::vector<std::pair<std::shared_ptr<Heard>, std::string>> failures;
  const auto spoil = [&](std::string error, const std::function<void(Order&)>& change) {
    Order order(tiny_tokens(20, 1 + failures.size()), 10);
    change(order);
    failures.emplace_back(stepper.add(std::move(order)), std::move(error));
  };
  spoil("deaf", [](Order& order) { order.heard->goes_on = [](int) -> bool { fail("deaf"); }; });
  spoil("out of numbers",
        [](Order& order) { order.job.constraint = std::make_unique<CountingUp>(3, true); });
  spoil("no token can",
        [](Order& order) { order.job.constraint = std::make_unique<CountingUp>(3); });
  spoil("is empty", [](Order& order) { order.job.prompt.clear(); });
  spoil("has 4097 tokens", [](Order& order) { order.job.prompt.resize(4097); });
  spoil("no token -1", [](Order& order) { order.job.prompt[3] = -1; });
  spoil("no token 99999", [](Order& order) { order.job.sampling.biases = {{99'999, 1}}; });
  spoil("not a number", [](Order& order) { order.job.sampling.biases = {{1, NAN}}; });
  spoil("21 alternatives", [](Order& order) { order.job.alternatives = 21; });

  Order sound(tiny_tokens(20), 10);
  const std::vector<Token> expected = stepper.rig->plain_reply(sound.job);
  EXPECT_EQ(stepper.run(std::move(sound))->tokens, expected);
  for (const auto& [heard, error] : failures) {
    EXPECT_EQ(heard->outcome().end, JobEnd::Failed);
    EXPECT_THAT(heard->outcome().error, testing::HasSubstr(error));
  }
}

TEST(Batching, GivesPlainRepliesThroughAnyMixOfArrivalsAndHangUpsInASmallPool) {
  const std::vector<NarrowLayer> kinds[] = {
      {paged_layer}, {ring_layer(24)}, {fixed_layer}, {ring_layer(24), fixed_layer, paged_layer}};
  for (uint64_t seed = 0; seed < 2 * std::size(kinds); ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](int end) { return static_cast<int>(random() % end); };
    Stepper stepper(Rig::of(narrow_model(kinds[seed / 2]), 512, 640),
                    {.slots = 2 + below(4), .cache = {.ram_bytes = seed % 2 << 20}});
    std::vector<std::vector<Token>> expected;
    std::vector<std::shared_ptr<Heard>> heard;
    while (heard.size() < 24) {
      const int common = below(300);
      Order order(followed_by(tiny_tokens(common, below(2)), tiny_tokens(1 + below(90), below(4))),
                  1 + below(60), random());
      order.job.boundaries = {common / 2, common + 1};
      expected.push_back(stepper.rig->plain_reply(order.job));
      heard.push_back(stepper.add(std::move(order)));
      for (int steps = below(3) * below(8); steps > 0; --steps) stepper.step();
      if (below(5) == 0) heard[below(static_cast<int>(heard.size()))]->cancel.request_stop();
    }
    stepper.finish();
    for (size_t i = 0; i < heard.size(); ++i) {
      if (heard[i]->outcome().end == JobEnd::Cancelled) expected[i].resize(heard[i]->tokens.size());
      EXPECT_EQ(heard[i]->tokens, expected[i]) << "seed " << seed << ", job " << i;
    }
  }
}

}  // namespace
}  // namespace hearth::test
