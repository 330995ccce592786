#include "train/research/series.h"

#include <deque>
#include <fstream>
#include <functional>

#include "support/helpers.h"

namespace hearth::train {
namespace {

using testing::ElementsAre;

#define EXPECT_REFUSAL(statement, text) \
  EXPECT_THAT([&] { statement; }, testing::ThrowsMessage<TrialRefused>(testing::HasSubstr(text)))

constexpr double crash = -1;

/// Gives the scores that it is told to, and resolves settings as a trainer would.
struct ScriptedRunner : TrialRunner {
  SeedOutcome run(const SeedRun& run, const Progress&) override {
    runs.push_back(run);
    if (meanwhile) meanwhile();
    SeedOutcome outcome{.peak_memory_mib = 45060.2, .seconds = 320, .yardstick = yardstick};
    outcome.settings = defaults;
    for (const auto& [key, value] : run.settings) {
      if (!defaults.contains(key)) throw TrialRefused("there is no setting " + key);
      if (value != "auto") outcome.settings[key] = value;
    }
    outcome.settings["run.seed"] = std::to_string(run.seed);
    fs::create_directories(run.folder);
    std::ofstream(run.folder / "recipe.toml") << "rate = " << outcome.settings["muon.rate"];
    std::ofstream(run.folder / "checkpoint") << std::string(300'000, 'w');
    if (scores.empty()) throw std::logic_error("one run too many");
    outcome.score = scores.front();
    scores.pop_front();
    if (outcome.score == crash) outcome.failure = "hung";
    return outcome;
  }
  std::string code_fingerprint() const override { return code; }
  std::string commit() const override { return "abc1234"; }

  SettingTexts defaults{
      {"model.depth", "8"},          {"model.context", "512"},  {"data.vocabulary", "8192"},
      {"batch.step_tokens", "4096"}, {"batch.micro_rows", "4"}, {"evaluation.tokens", "9000"},
      {"run.budget", "300"},         {"run.steps", "0"},        {"muon.rate", "0.04"}};
  Yardstick yardstick{"val_bpb", "f00d", "9000", "cpu"};
  std::string code = "first";
  std::deque<double> scores;
  std::vector<SeedRun> runs;
  std::function<void()> meanwhile;
};

/// The baseline scores 1 with a deviation of 0.001. Each call opens the series anew.
class Trials : public testing::Test {
 protected:
  Trials() { start(folder, {0.999, 1.0, 1.001}); }

  TrialReport start(const fs::path& where, std::deque<double> scores) {
    runner.scores = std::move(scores);
    return Series(where, runner, progress)
        .start({"org/corpus", {"--threads", "2"}, {"--budget", "300"}}, {"baseline"});
  }

  /// Expects every score to be asked for.
  TrialReport trial(const Proposal& proposal, std::deque<double> scores = {}) {
    runner.scores = std::move(scores);
    runner.runs.clear();
    TrialReport report = Series(folder, runner, progress).run(proposal);
    EXPECT_THAT(runner.scores, testing::IsEmpty());
    return report;
  }

  static Proposal setting(const std::string& key, const std::string& value) {
    return {.description = "idea", .settings = {{key, value}}};
  }

  std::string file(const std::string& name) const { return read_file(folder / name, 100'000); }
  /// The rows of results.tsv after the baseline's.
  std::string rows() const {
    const std::string_view top =
        "commit\tval_bpb\tmemory_gb\tstatus\tdescription\nabc1234\t1.000000\t44."
        "0\tkeep\tbaseline\n";
    EXPECT_THAT(file("results.tsv"), testing::StartsWith(std::string(top)));
    return file("results.tsv").substr(top.size());
  }
  std::string given(const std::string& key) const { return runner.runs.at(0).settings.at(key); }

  const test::TempDir home;
  const fs::path folder = home.path() / "series";
  const Proposal idea = setting("muon.rate", "0.03");
  ScriptedRunner runner;
  Progress progress;
};

TEST_F(Trials, TheBaselineMeasuresTheNoiseAtTheSizeOfItsFirstRun) {
  ASSERT_EQ(runner.runs.size(), 3);
  EXPECT_THAT(runner.runs[0].flags, ElementsAre("--threads", "2", "--budget", "300"));
  EXPECT_EQ(runner.runs[0].deadline, no_deadline);
  EXPECT_EQ(runner.runs[2].seed, 3);
  EXPECT_EQ(runner.runs[2].settings, (SettingTexts{{"batch.step_tokens", "4096"},
                                                   {"data.vocabulary", "8192"},
                                                   {"evaluation.tokens", "9000"},
                                                   {"model.context", "512"},
                                                   {"model.depth", "8"},
                                                   {"run.budget", "300"},
                                                   {"run.steps", "0"}}));
  EXPECT_NEAR(Series::read(folder).noise().deviation(), 0.001, 1e-9);
  EXPECT_EQ(rows(), "");
}

TEST_F(Trials, AClearLossIsDiscardedAfterOneRunAndNotInherited) {
  const TrialReport report = trial(idea, {1.006});
  EXPECT_EQ(report.record.verdict, Verdict::Discard);
  EXPECT_NEAR(report.comparison->gain, -0.006, 1e-9);
  EXPECT_NEAR(report.comparison->margin, 0.004969, 1e-6);  // 4.303 x 0.001 x sqrt(1 + 1/3)
  EXPECT_EQ(rows(), "abc1234\t1.006000\t44.0\tdiscard\tidea\n");
  EXPECT_THAT(trial(setting("model.depth", "9"), {2}).changes, ElementsAre("model.depth=9"));
}

TEST_F(Trials, AGainBecomesTheBaseAndTheMarkToBeat) {
  EXPECT_EQ(trial(idea, {0.979, 0.98, 0.981}).record.verdict, Verdict::Keep);
  EXPECT_EQ(rows(), "abc1234\t0.980000\t44.0\tkeep\tidea\n");
  EXPECT_EQ(trial(setting("model.depth", "9"), {0.99}).record.verdict, Verdict::Discard);
  EXPECT_EQ(given("muon.rate"), "0.03");
  EXPECT_EQ(file("best.toml"), "rate = 0.03");
}

TEST_F(Trials, MoreSeedsSettleANearTieOrLeaveItOpen) {
  EXPECT_EQ(trial(idea, {0.998, 0.999, 1.0}).record.verdict, Verdict::TooClose);
  EXPECT_EQ(rows(), "abc1234\t0.999000\t44.0\tdiscard\tidea [too close to call]\n");
  EXPECT_EQ(trial(idea, {1.004, 1.005}).record.verdict, Verdict::Discard);
  EXPECT_EQ(trial(idea, {0.99, 1.005, 1.005}).record.verdict, Verdict::TooClose);  // a lucky seed
  EXPECT_EQ(file("best.toml"), "rate = 0.04");
  EXPECT_EQ(trial(idea, {0.996, 0.997, 0.995}).record.verdict, Verdict::Keep);
}

TEST_F(Trials, NoiseAloneIsNeverKept) {
  EXPECT_REFUSAL(trial(setting("run.seed", "7")), "only noise");
  EXPECT_REFUSAL(trial({"again"}), "nothing has changed");
  EXPECT_EQ(trial(setting("muon.rate", "0.04"), {0.5}).record.verdict, Verdict::Discard);
  runner.code = "edited";
  const TrialReport edit = trial({"an edit"}, {0.9, 0.9, 0.9});
  EXPECT_EQ(edit.record.verdict, Verdict::Keep);
  EXPECT_THAT(edit.changes, ElementsAre("code"));
  EXPECT_REFUSAL(trial({"again"}), "nothing has changed");
}

TEST_F(Trials, ACrashOnAnySeedIsLoggedAndTheSeriesGoesOn) {
  EXPECT_EQ(trial(idea, {crash}).record.verdict, Verdict::Crash);
  EXPECT_EQ(runner.runs[0].deadline, 60 + 2 * 320);
  EXPECT_EQ(trial(idea, {0.5, 0.5, crash}).record.verdict, Verdict::Crash);
  EXPECT_EQ(trial(idea, {0.9, 0.9, 0.9}).number, 3);
  EXPECT_EQ(rows(),
            "abc1234\t0.000000\t0.0\tcrash\tidea [hung]\n"
            "abc1234\t0.000000\t0.0\tcrash\tidea [hung]\n"
            "abc1234\t0.900000\t44.0\tkeep\tidea\n");
}

TEST_F(Trials, FrozenAndMistypedSettingsAreRefusedAndNotLogged) {
  for (const char* key : {"model.context", "data.vocabulary", "evaluation.tokens", "run.budget"})
    EXPECT_REFUSAL(trial(setting(key, "64")), "is frozen at");
  EXPECT_REFUSAL(trial(setting("muon.rat", "1")), "no setting muon.rat");
  EXPECT_EQ(rows(), "");
}

TEST_F(Trials, AScoreOnOtherDataOrAnotherDeviceIsNotLogged) {
  runner.yardstick.device = "cuda";
  EXPECT_ERROR(trial(idea, {0.1}), "device changed from cpu to cuda");
  runner.yardstick.evaluated_tokens = "10";
  EXPECT_ERROR(trial(idea, {0.1}), "evaluated tokens changed");
  runner.yardstick.data_fingerprint = "beef";
  EXPECT_ERROR(trial(idea, {0.1}), "fingerprint changed from f00d to beef");
  EXPECT_EQ(rows(), "");
}

TEST_F(Trials, ARecipeFileStartsAfreshButKeepsTheSizesThatItLeavesOpen) {
  trial(idea, {0.9, 0.9, 0.9});
  runner.defaults["batch.step_tokens"] = "1024";  // as on a busier machine
  const std::string text = "[model]\ndepth = 4\ncontext = 64\n[batch]\nstep_tokens = 'auto'\n";
  const fs::path path = home.write("mine.toml", text);
  trial({"from a file", path}, {0.8, 0.8, 0.8});
  EXPECT_FALSE(runner.runs[0].settings.contains("muon.rate"));
  EXPECT_FALSE(runner.runs[0].settings.contains("model.depth"));
  EXPECT_EQ(given("batch.step_tokens"), "4096");
  EXPECT_EQ(given("model.context"), "512");
  fs::remove(path);
  trial(idea, {2});
  EXPECT_EQ(read_file(runner.runs[0].recipe, 1000), text);
}

TEST_F(Trials, DescriptionsStayInOneCellOfText) {
  for (const char* description : {"a\tb\r\nc", " =SUM(A1)", "-10% \"rate\"", "caf\xC3\xA9 \xFF"})
    trial({description, {}, idea.settings}, {2});
  trial(idea, {2});
  const std::string row = "abc1234\t2.000000\t44.0\tdiscard\t";
  EXPECT_EQ(rows(), row + "a b  c\n" + row + "'=SUM(A1)\n" + row + "'-10% 'rate'\n" + row +
                        "caf\xC3\xA9 \xEF\xBF\xBD\n" + row + "idea\n");
}

TEST_F(Trials, CheckpointsDoNotPileUp) {
  trial(idea, {crash});
  for (const char* run : {"trials/0000/seed-3", "trials/0001/seed-1"}) {
    EXPECT_TRUE(fs::exists(folder / run / "recipe.toml"));
    EXPECT_FALSE(fs::exists(folder / run / "checkpoint"));
  }
}

TEST_F(Trials, OnlyOneRunsAtATimeAndACancelledOneLeavesNoMark) {
  const std::string before = file("series.json");
  runner.meanwhile = [&] {
    ScriptedRunner other;
    EXPECT_ERROR(Series(folder, other, progress).run(idea), "another trial is running");
    if (runner.runs.size() == 2) throw Cancelled();
  };
  EXPECT_THROW(trial(idea, {0.5}), Cancelled);
  EXPECT_EQ(file("series.json"), before);
  EXPECT_EQ(trial(idea, {2}).number, 1);
}

TEST_F(Trials, AStartNeverOverwritesButMayBeTriedAgain) {
  EXPECT_REFUSAL(start(folder, {}), "holds a series already");
  EXPECT_REFUSAL(start(home.path(), {}), "holds other files");
  const fs::path other = home.path() / "other";
  EXPECT_ERROR(start(other, {1, crash}), "the baseline failed: hung");
  EXPECT_REFUSAL(Series(other, runner, progress).run(idea), "holds no series");
  EXPECT_EQ(start(other, {1, 1, 1}).record.verdict, Verdict::Keep);
}

TEST_F(Trials, ADamagedOrNewerStateIsNamed) {
  const std::string whole = file("series.json");
  const auto with = [&](std::string_view from, std::string_view to) {
    return std::string(whole).replace(whole.find(from), from.size(), to);
  };
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {whole.substr(0, whole.size() / 2), "series.json"},
           {with("\"version\": 1", "\"version\": 2"), "it has version 2"},
           {with("\"keep\"", "\"crash\""), "no baseline"},
           {with("\"keep\"", "\"kept\""), "verdict 'kept'"},
           {with("\"frozen\"", "\"thawed\""), "'frozen' not found"}}) {
    home.write("series/series.json", text);
    EXPECT_ERROR(trial(idea), cause);
  }
}

}  // namespace
}  // namespace hearth::train
