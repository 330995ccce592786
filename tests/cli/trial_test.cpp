#include <algorithm>

#include "base/file.h"
#include "base/file_lock.h"
#include "cli/program.h"

namespace hearth::test {
namespace {

using testing::HasSubstr;

class TrialCommand : public ProgramTest {
 protected:
  /// As an earlier night left it, with data that has since gone.
  void write_series() const {
    home.write("night/series.json", R"({"version": 1, "data": ")" + path("gone.txt") + R"(",
      "flags": ["--device", "cpu"], "frozen": {"model.context": "32"}, "metric": "val_bpb",
      "data_fingerprint": "1", "evaluated_tokens": "64", "device": "cpu", "deadline": 20,
      "best_recipe_name": "", "best_recipe_text": "", "best_settings": {}, "best_resolved": {},
      "best_code": "", "trials": [
        {"verdict": "keep", "commit": "aaaaaaa", "description": "baseline", "reason": "",
         "scores": [2.75, 3, 3.25], "peak_memory_mib": 1024},
        {"verdict": "keep", "commit": "bbbbbbb", "description": "deeper", "reason": "",
         "scores": [1.75, 2, 2.25], "peak_memory_mib": 2048},
        {"verdict": "crash", "commit": "ccccccc", "description": "deeper yet", "reason": "hung",
         "scores": [], "peak_memory_mib": 0}]})");
  }

  const std::string series = path("night");
};

TEST_F(TrialCommand, ShowsWhereASeriesStands) {
  write_series();
  EXPECT_THAT(output_of({"trial", series}), HasSubstr("\nbest_score:       2.000000\n"));
  std::string json = output_of({"trial", series, "--json"});
  std::erase(json, ' ');
  EXPECT_EQ(json, R"({"trials":2,"baseline_score":3,"best_score":2,"best_trial":1,)"
                  R"("best_commit":"bbbbbbb","seed_noise":0.25})"
                  "\n");
}

TEST_F(TrialCommand, RefusesAWrongCallBeforeItTrains) {
  expect_failure(hearth({"trial", series, "-m", "idea"}), {"holds no series", "--data"}, 2);
  write_series();
  for (const auto& [options, complaint] : std::vector<std::pair<Words, std::string>>{
           {{"--set", "model.depth=2"}, "say what this trial tries"},
           {{"-m", "idea", "--set", "model.depth"}, "section.key=value"},
           {{"-m", "idea", "--set", "model.context=64"}, "frozen at 32"},
           {{"-m", "idea", "--set", "run.seed=7"}, "only noise"},
           {{"-m", "idea", "--budget", "600"}, "are frozen"},
           {{"--data", "text", "--budget", "1", "--steps", "1"}, "not both"},
           {{"--data", "text"}, "holds a series already"}}) {
    Words call{"trial", series};
    call.insert(call.end(), options.begin(), options.end());
    expect_failure(hearth(call), {complaint}, 2);
  }
  FileLock other_trial(path("night/series.lock"));
  ASSERT_TRUE(other_trial.try_lock());
  expect_failure(hearth({"trial", series, "-m", "idea"}), {"another trial is running"});
}

TEST_F(TrialCommand, RunsASeriesOnTheRealTrainer) {
  std::string text;
  for (int i = 0; i < 4000; ++i) text += fmt::format("{} and one make {}.\n\n", i, i + 1);
  EXPECT_THAT(output_of({"trial",     series,
                         "--data",    home.write("sums.txt", text),
                         "--steps",   "8",
                         "--device",  "cpu",
                         "--threads", "1",
                         "--set",     "model.depth=1",
                         "--set",     "model.context=32",
                         "--set",     "data.vocabulary=320",
                         "--set",     "batch.step_tokens=128",
                         "--set",     "evaluation.tokens=256"}),
              HasSubstr("seeds:            3\n"));
  EXPECT_THAT(output_of({"trial", series, "-m", "deeper", "--set", "model.depth=2"}),
              HasSubstr("model.depth=2"));
  expect_failure(hearth({"trial", series, "-m", "slip", "--set", "model.dept=2"}), {"model.dept"},
                 2);
  expect_failure(hearth({"trial", series, "-m", "free steps", "--set", "run.untimed_steps=1000"}),
                 {"frozen at 11"}, 2);
  EXPECT_EQ(std::ranges::count(read_file(path("night/results.tsv"), 1000), '\n'), 3);
}

}  // namespace
}  // namespace hearth::test
