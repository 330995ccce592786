#include <csignal>
#include <random>
#include <thread>

#include <nlohmann/json.hpp>

#include "base/file_lock.h"
#include "base/json.h"
#include "cli/program.h"
#include "train/run/checkpoint.h"

namespace hearth::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class TrainCommand : public ProgramTest {
 protected:
  TrainCommand() {
    std::string text;
    for (int i = 0; i < 3000; ++i) text += fmt::format("{} and one make {}.\n\n", i, i + 1);
    data = home.write("sums.txt", text);
  }

  Words train(const std::string& out, const Words& more) const {
    Words words{"train", data, "--out", path(out), "--device", "cpu", "--threads", "1"};
    for (const char* setting :
         {"model.depth=2", "model.width=64", "model.head_size=32", "model.hidden=96",
          "model.context=32", "data.vocabulary=320", "batch.step_tokens=128"})
      words.insert(words.end(), {"--set", setting});
    words.insert(words.end(), more.begin(), more.end());
    return words;
  }

  std::string file(const std::string& name) const { return read_file(path(name), 1 << 26); }
  Json result_of(const Words& words) const { return parse_json(output_of(words), "the result"); }

  std::string data;
};

TEST_F(TrainCommand, PrintsAutoresearchsSummaryAndLeavesAModelThatRuns) {
  const Outcome outcome = hearth(train("run", {"--steps", "40"}));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out,
              ContainsRegex("^---\nval_bpb:          [0-9]\\.[0-9]{6}\ntraining_seconds: "
                            "[0-9.]+\ntotal_seconds:    [0-9.]+\n"
                            "peak_vram_mb:     [0-9.]+\nmfu_percent:      [0-9.]+\ntotal_tokens_M: "
                            "  0.0\nnum_steps:        40\n"
                            "num_params_M:     0.1\ndepth:            2\n"));
  EXPECT_THAT(outcome.err, HasSubstr("depth 2, width 64, context 32"));
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("by heart")));
  EXPECT_THAT(outcome.err, ContainsRegex("a sample:\n  .*\n  "));
  EXPECT_THAT(file("run/loss.svg"), HasSubstr("<svg"));
  EXPECT_THAT(file("run/sample.txt"), HasSubstr(" and one make "));
  EXPECT_THAT(output_of({"run", path("run/model.gguf"), "12 and", "--temperature", "0", "-n", "3"}),
              HasSubstr(" one make"));

  // Its recipe says all there is to say.
  output_of({"train", data, "--out", path("again"), "--recipe", path("run/recipe.toml"), "--device",
             "cpu", "--threads", "2"});
  EXPECT_EQ(file("again/losses.tsv"), file("run/losses.tsv"));
}

TEST_F(TrainCommand, SaysWhenTheModelHasLearntItsDataByHeart) {
  std::mt19937 random(1);
  std::vector<uint16_t> noise(600);
  for (uint16_t& id : noise) id = random() % 300;
  data = home.write("noise.bin", {reinterpret_cast<const char*>(noise.data()), 2 * noise.size()});
  const Outcome outcome = hearth(train("run", {"--steps", "100", "--no-export"}));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("knows its data by heart"));
}

// Windows without the special token that val_loss leaves out, so both sides score the same targets.
TEST_F(TrainCommand, ExportsAModelWithTheTrainersPerplexity) {
  std::vector<uint16_t> ids(20'000);
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = (i * i / 7 + i % 5) % 90;
  data = home.write("tokens.bin", {reinterpret_cast<const char*>(ids.data()), 2 * ids.size()});
  for (const std::string recipe : {"autoresearch", "stories110m"}) {
    const Words options{"--recipe", recipe,
                        "--steps",  "30",
                        "--set",    "evaluation.tokens=32",
                        "--set",    "data.packing=windows"};
    Words dump = train(recipe + "-rows", options), run = train(recipe, options);
    dump.emplace_back("--dump-rows");
    run.emplace_back("--json");
    output_of(dump);
    const std::string npy = file(recipe + "-rows/validation.npy");
    std::string row;
    for (size_t at = npy.size() - 33 * sizeof(float); at < npy.size(); at += sizeof(float))
      row += fmt::format("{},", *reinterpret_cast<const float*>(&npy[at]));
    const double expected = std::exp(result_of(run)["val_loss"].get<double>());
    const Json evaluated =
        result_of({"eval", path(recipe + "/model.gguf"), "--tokens", row, "--ctx", "33", "--json"});
    EXPECT_NEAR(evaluated["perplexity"].get<double>(), expected, 0.005 * expected) << recipe;
  }
}

TEST_F(TrainCommand, StartsFromTheLlama2cCheckpointThatItWrote) {
  const Words options{
      "--json",   "--set",      "evaluation.tokens=256", "--set", "model.residual_scale=0.5",
      "--recipe", "stories110m"};
  Words first = train("first", options), second = train("second", options);
  first.insert(first.end(), {"--steps", "20", "--set", "adamw.rate=0.01"});
  second.insert(second.end(),
                {"--steps", "0", "--from", path("first/model.bin"), "--set", "model.depth=5"});
  const double trained = result_of(first)["val_bpb"];
  expect_failure(hearth(second), {"model.bin needs the tokenizer"});
  second.insert(second.end(), {"--set", "data.tokenizer=" + path("first/model.gguf")});
  const Json imported = result_of(second);
  EXPECT_NEAR(imported["val_bpb"].get<double>(), trained, 1e-3);
  EXPECT_EQ(imported["depth"], 2);
}

TEST_F(TrainCommand, SurvivesCtrlCAndKillsAtAnyMomentWithTheSameLosses) {
  const Words options{"--steps", "400", "--no-export", "--set", "run.checkpoint_seconds=0"};
  output_of(train("whole", {"--steps", "400", "--no-export"}));
  Words resume = train("broken", options);
  resume.emplace_back("--resume");
  const auto steps_saved = [&] {
    return fs::exists(path("broken/checkpoint.bin"))
               ? train::read_checkpoint(path("broken/checkpoint.bin")).state.steps.size()
               : 0;
  };
  for (int round = 0; round < 5; ++round) {
    const size_t before = steps_saved();
    const auto stop = [&](Process& process) {
      EXPECT_TRUE(eventually([&] { return steps_saved() > before; }));
      std::this_thread::sleep_for(std::chrono::microseconds(900 * round));
      process.signal(round == 0 ? SIGINT : SIGKILL);
      if (round == 0) process.signal(SIGTERM);  // at once, so not by an impatient hand
    };
    const Outcome outcome = hearth(resume, {.meanwhile = stop});
    if (round == 0)
      expect_failure(outcome,
                     {fmt::format("interrupted after {} steps", steps_saved()), "--resume"});
    if (round > 0) {
      EXPECT_EQ(outcome.status, 128 + SIGKILL);
    }
  }
  output_of({"train", data, "--out", path("broken"), "--resume", "--device", "cpu", "--set",
             "run.checkpoint_seconds=60"});
  EXPECT_EQ(file("broken/losses.tsv"), file("whole/losses.tsv"));
  for (const fs::path& left : fs::directory_iterator(path("broken")))
    EXPECT_NE(left.extension(), ".incomplete") << left;
}

TEST_F(TrainCommand, ResumesWithItsOwnRecipeWhenKilledBeforeAnyCheckpoint) {
  output_of(train("run", {"--steps", "3", "--no-export"}));
  const std::string losses = file("run/losses.tsv");
  for (const char* name : {"run/checkpoint.bin", "run/losses.tsv", "run/result.json"})
    fs::remove(path(name));
  output_of({"train", data, "--out", path("run"), "--resume", "--device", "cpu"});
  EXPECT_EQ(file("run/losses.tsv"), losses);
}

TEST_F(TrainCommand, KeepsTheOldCheckpointWhenTheDiskFills) {
  output_of(train("run", {"--steps", "2", "--no-export"}));
  const std::string before = file("run/checkpoint.bin");
  expect_failure(
      hearth(train("run", {"--steps", "4", "--resume"}), {.file_limit = before.size() / 2}),
      {"cannot write", "checkpoint.bin"});
  EXPECT_EQ(file("run/checkpoint.bin"), before);

  home.write("run/checkpoint.bin", before.substr(0, 50'000));
  expect_failure(hearth(train("run", {"--steps", "4", "--resume"})),
                 {"checkpoint.bin is cut short", "weights"});
}

TEST_F(TrainCommand, ReportsADivergenceInItsStatusAndItsResult) {
  const Outcome outcome = hearth(train(
      "run", {"--steps", "50", "--json", "--recipe", "stories110m", "--set", "adamw.rate=1e5"}));
  expect_failure(outcome, {"diverged"});
  EXPECT_EQ(parse_json(outcome.out, "the result")["status"], "diverged");
  EXPECT_EQ(file("run/result.json"), outcome.out);
  EXPECT_FALSE(fs::exists(path("run/model.gguf")));
}

TEST_F(TrainCommand, RefusesBeforeItTrains) {
  expect_failure(hearth(train("run", {"--set", "muon.rat=1"})), {"muon.rat", "muon.rate"}, 2);
  EXPECT_FALSE(fs::exists(path("run")));
  expect_failure(hearth(train("run", {"--set", "schedule.curve=round"})),
                 {"schedule.curve", "linear or cosine"}, 2);
  expect_failure(hearth(train("run", {"--steps", "2", "--budget", "2"})),
                 {"either --budget or --steps"}, 2);
  expect_failure(hearth({"train", data}), {"--out"}, 2);
  expect_failure(hearth({"train", home.write("short.txt", "Too short.\n"), "--out", path("run"),
                         "--device", "cpu"}),
                 {"short.txt"});
  {
    FileLock other(path("run/run.lock"));
    ASSERT_TRUE(other.try_lock());
    expect_failure(hearth(train("run", {"--steps", "1", "--resume"})), {"another run is using"});
  }
  output_of(train("run", {"--steps", "1"}));  // none of those has left anything in its way
  const std::string model_before = file("run/model.gguf");
  expect_failure(hearth(train("run", {"--steps", "3"})),
                 {"holds checkpoint.bin already", "--resume"});
  EXPECT_EQ(file("run/model.gguf"), model_before);
}

TEST_F(TrainCommand, ReplacesNoFileThatIsNotItsOwn) {
  const std::string own = "[muon]\nrate = 0.03\n";
  for (const std::string name : {"recipe.toml", "losses.tsv", "loss.svg", "train.npy"}) {
    home.write("with " + name + "/" + name, own);
    for (const Words& more : {Words{"--steps", "1"}, Words{"--steps", "1", "--resume"}}) {
      const Outcome outcome = hearth(train("with " + name, more));
      expect_failure(outcome, {"holds " + name + " already"});
      EXPECT_THAT(outcome.err, testing::Not(HasSubstr("--resume")));
    }
  }
  home.write("run/download.incomplete", own);
  output_of(train("run", {"--steps", "1"}));
  output_of(train("run", {"--steps", "2", "--resume"}));
  EXPECT_EQ(file("run/download.incomplete"), own);
  fs::remove(path("run/checkpoint.bin"));  // to make room, once the model is there
  expect_failure(hearth(train("run", {"--steps", "1", "--resume"})), {"choose another --out"});
}

TEST_F(TrainCommand, ReadsNoResultsAsData) {
  data = home.write("texts/sums.txt", file("sums.txt")).parent_path();
  const Json first = result_of(train("texts/run", {"--steps", "1", "--json"}));
  home.write("texts/night/series.lock", "");
  home.write("texts/night/results.tsv", "commit\tval_bpb\n");
  for (const char* steps : {"1", "2"}) {
    EXPECT_EQ(
        result_of(train("texts", {"--steps", steps, "--json", "--resume"}))["data_fingerprint"],
        first["data_fingerprint"]);
  }
}

TEST_F(TrainCommand, ResumesFromAnotherFolderAndAfterItsFilesHaveMoved) {
  const fs::path held = home.write("held.txt", file("sums.txt").substr(0, 2000));
  output_of(
      train("run", {"--steps", "1", "--set", "data.validation=" + fs::relative(held).string()}));
  const Json settings = parse_json(file("run/result.json"), "the result")["settings"];
  EXPECT_TRUE(fs::path(settings["data.validation"].get<std::string>()).is_absolute());

  fs::rename(held, path("moved.txt"));
  const Words resume =
      train("run", {"--steps", "2", "--resume", "--set", "data.validation=" + path("moved.txt")});
  output_of(resume);
  home.write("moved.txt", file("sums.txt").substr(2000, 3000));
  expect_failure(hearth(resume), {"other data"});
}

TEST_F(TrainCommand, ExportsACheckpointAsItIs) {
  output_of(train("run", {"--steps", "3", "--no-export"}));
  EXPECT_EQ(result_of(train("run", {"--resume", "--steps", "0", "--json"}))["num_steps"], 3);
  EXPECT_TRUE(fs::exists(path("run/model.gguf")));
}

TEST_F(TrainCommand, PrintsItsScoreWhenTheExportFails) {
  output_of(train("run", {"--steps", "1", "--no-export"}));
  home.write("run/sample.txt/in the way", "");
  const Outcome outcome = hearth(train("run", {"--resume"}));
  expect_failure(outcome, {"the run is saved", "sample.txt"});
  EXPECT_THAT(outcome.out, HasSubstr("val_bpb:"));
}

TEST_F(TrainCommand, ShowsARecipeThatItTakesBackAndChecksGradients) {
  const std::string shown = output_of({"train", "--show-recipe", "--recipe", "stories110m"});
  EXPECT_THAT(shown, HasSubstr("hidden = 2048"));
  EXPECT_THAT(output_of({"train", "--show-recipe", "--recipe", home.write("my.toml", shown),
                         "--set", "model.depth=1"}),
              HasSubstr("depth = 1\n"));
  EXPECT_THAT(output_of({"train", "--check-gradients", "--device", "cpu"}),
              HasSubstr("32 passed, 0 failed"));
}

}  // namespace
}  // namespace hearth::test
