#include "train/run/trainer.h"

#include "train/run/faulty_backend.h"
#include "train/run/helpers.h"

namespace hearth::train {
namespace {

class Runs : public testing::TestWithParam<std::string>, public Progress {
 protected:
  Runs() {
    std::string text;
    for (int i = 0; i < 3000; ++i)
      text += fmt::format("{} and one make {}, n\xC3\xA9{}.\n\n", i, i + 1, i % 7);
    data = home.write("sums.txt", text);
    backend.after = [&](const Operation& op) {
      gradients += std::holds_alternative<SumSquares>(op) ? 1 : 0;
    };
  }

  bool cancelled() const override { return gradients >= cancel_after; }
  void note(std::string_view line) override { notes += fmt::format("{}\n", line); }

  /// Each step takes a second by its clock, and nothing else takes any time.
  Outcome train(const std::string& name, const Changes& changes, bool resumes = false) {
    Settings settings = changed(GetParam(), {{"model.depth", "2"},
                                             {"model.width", "64"},
                                             {"model.head_size", "64"},
                                             {"model.hidden", "96"},
                                             {"model.context", "32"},
                                             {"batch.step_tokens", "128"},
                                             {"batch.micro_rows", "2"},
                                             {"data.vocabulary", "320"}});
    for (const auto& [key, value] : changes) settings.set(key, value);
    const RunFolder folder(home.path() / name, resumes);
    Preparation preparation(settings, data, 1, backend,
                            resumes ? std::optional(saved(name)) : std::nullopt, *this);
    gradients = 0;
    return Trainer(preparation, backend, folder, [&] { return gradients; }, *this).run();
  }

  SavedRun saved(const std::string& name) const {
    return read_checkpoint(home.path() / name / "checkpoint.bin");
  }

  const test::TempDir home;
  const test::ScopedEnv cache{"XDG_CACHE_HOME", home.path() / "cache"};
  FaultyBackend backend{tested_backend(Precision::Fast)};
  std::string data, notes;
  int gradients = 0, cancel_after = INT32_MAX;
};

TEST_P(Runs, ThatAreResumedEqualAnUnbrokenOneBitForBit) {
  const Changes length{{"run.steps", "30"}};
  const Outcome whole = train("whole", length);
  EXPECT_LT(saved("whole").state.steps.back().loss, saved("whole").state.steps[0].loss - 0.1);

  cancel_after = 13;
  EXPECT_EQ(train("broken", length).status, Outcome::Status::Interrupted);
  EXPECT_EQ(train("broken", length, true).steps, 26);
  cancel_after = INT32_MAX;
  const Outcome resumed = train("broken", length, true);
  EXPECT_EQ(resumed.status, Outcome::Status::Ok);
  EXPECT_TRUE(saved("broken") == saved("whole"));
  EXPECT_EQ(resumed.score->bpb, whole.score->bpb);
}

TEST_P(Runs, ByTheClockLeaveOutTheFirstStepsAndEndAfterTheOneThatReachesTheBudget) {
  const Outcome outcome = train("timed", {{"run.budget", "7.5"},
                                          {"run.untimed_steps", "11"},
                                          {"schedule.warmup_steps", "0"},
                                          {"schedule.curve", "linear"},
                                          {"schedule.warmdown", "0.5"},
                                          {"schedule.final", "0"}});
  EXPECT_EQ(outcome.steps, 19);
  EXPECT_EQ(outcome.tokens, 19 * 128);
  EXPECT_EQ(outcome.training_seconds, 8);
  EXPECT_EQ(outcome.tokens_per_second, 128);
  const std::vector<StepRecord> steps = saved("timed").state.steps;
  EXPECT_EQ(steps[14].rate, 1);
  EXPECT_DOUBLE_EQ(steps[17].rate, (1 - 6 / 7.5) / 0.5);
  EXPECT_EQ(outcome.eval_tokens, 256);  // of the 384 that two fifths of 7.5 steps would be
}

// With no weight in the head, every token has the probability 1 / 320.
TEST_P(Runs, ScoreBitsPerByteOverTheTargetsThatStandForText) {
  const bool has_own_head = GetParam() == "autoresearch";
  const Outcome outcome = train("blank", {{"run.steps", "0"},
                                          {has_own_head ? "init.head" : "init.embedding", "0"},
                                          {"evaluation.tokens", "96"}});
  const Preparation again(outcome.settings, data, 1, backend, std::nullopt, *this);
  const std::vector<int32_t> rows = take_rows(*again.rows(Split::Validation), 3, 32);
  double targets = 0, bytes = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    const int size = i % 33 == 0 ? 0 : again.corpus->token_bytes()[rows[i]];
    targets += size > 0 ? 1 : 0;
    bytes += size;
  }
  EXPECT_NEAR(*outcome.score->bpb, targets * std::log2(320) / bytes, 1e-5);
  EXPECT_NEAR(outcome.score->loss, std::log(320), 1e-5);
}

TEST_P(Runs, ThatDivergeKeepTheLastGoodCheckpoint) {
  for (const int spoilt_update : {5, 8}) {
    backend.after = [&](const Operation& op) {
      gradients += std::holds_alternative<SumSquares>(op) ? 1 : 0;
      const auto* step = std::get_if<AdamStep>(&op);
      if (step == nullptr || gradients != spoilt_update) return;
      const auto& [weights, narrow] = step->target;
      upload(backend, narrow ? narrow : weights, std::vector<float>(weights.size(), NAN));
    };
    const std::string name = std::to_string(spoilt_update);
    const Outcome outcome = train(name, {{"run.steps", "8"}, {"run.checkpoint_seconds", "2"}});
    EXPECT_EQ(outcome.status, Outcome::Status::Diverged);
    EXPECT_FALSE(outcome.score);
    EXPECT_THAT(outcome.json(), testing::HasSubstr(R"("status":"diverged","val_bpb":null)"));
    EXPECT_EQ(saved(name).state.steps.size(), spoilt_update == 5 ? 4 : 6);
    EXPECT_TRUE(std::ranges::all_of(saved(name).arrays[0],
                                    [](float weight) { return std::isfinite(weight); }));
  }
}

TEST_P(Runs, AreNotResumedOnOtherDataOrSettings) {
  train("run", {{"run.steps", "2"}});
  const SavedRun before = saved("run");
  EXPECT_ERROR(train("run", {{"run.steps", "2"}}), "holds checkpoint.bin already");
  EXPECT_ERROR(train("run", {{"run.steps", "2"}, {"adamw.beta2", "0.5"}}, true),
               "adamw.beta2 = 0.5 differs from the 0.95");
  const std::string first_data =
      std::exchange(data, home.write("more.txt", read_file(data, 1 << 20).substr(500)));
  EXPECT_ERROR(train("run", {{"run.steps", "2"}}, true), "trained on other data");
  EXPECT_TRUE(saved("run") == before);

  data = first_data;
  EXPECT_EQ(train("run", {{"run.steps", "5"}}, true).steps, 5);
  EXPECT_THAT(notes, testing::HasSubstr("run.steps changes from 2 to 5"));
}

TEST_P(Runs, OnBadTokensEndNormallyWithAFewCountedWarnings) {
  std::vector<uint16_t> ids(40'000);
  for (size_t i = 0; i < ids.size(); ++i)
    ids[i] = i % 33 == 5 ? 320 : i % 33 == 20 ? 65535 : i % 100 + 2;
  data = home.write("tokens.bin", {reinterpret_cast<const char*>(ids.data()), 2 * ids.size()});
  const Outcome outcome = train("run", {{"run.steps", "10"}, {"data.packing", "windows"}});
  EXPECT_EQ(outcome.status, Outcome::Status::Ok);
  EXPECT_EQ(outcome.bad_tokens, 10 * 4 * 2);  // any 33 in a row hold one of each
  EXPECT_FALSE(outcome.score->bpb);
  EXPECT_THAT(notes, testing::AllOf(testing::HasSubstr("step 2 skips 8"),
                                    testing::Not(testing::HasSubstr("step 3 skips")),
                                    testing::HasSubstr("80 token ids")));
}

INSTANTIATE_TEST_SUITE_P(Recipes, Runs, testing::Values("autoresearch", "stories110m"));

}  // namespace
}  // namespace hearth::train
