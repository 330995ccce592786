#include "base/machine.h"
#include "base/strings.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/json_output.h"
#include "cli/load.h"
#include "train/research/series.h"

namespace hearth::cli {
namespace {

/// Facts for both kinds of reader: `key: value` lines to grep, or one JSON object.
class TrialSummary {
 public:
  void text(std::string_view key, std::string_view value) {
    if (value.empty()) return;
    json_.add(key, value);
    line(key, printable(value, 1000));
  }

  void number(std::string_view key, double value, int decimals = 6) {
    json_.add(key, value);
    line(key, fmt::format("{:.{}f}", value, decimals));
  }

  void count(std::string_view key, size_t value) {
    json_.add(key, value);
    line(key, std::to_string(value));
  }

  void add_trial(const train::TrialReport& trial, std::string_view metric) {
    count("trial", trial.number);
    text("verdict", verdict_name(trial.record.verdict));
    text("reason", trial.record.reason);
    text("changed", join(trial.changes, " "));
    if (trial.record.verdict != train::Verdict::Crash) {
      number(metric, train::mean_score(trial.record.scores));
      count("seeds", trial.record.scores.size());
      number("peak_vram_mb", trial.record.peak_memory_mib, 1);
    }
    if (trial.comparison) {
      number("gain", trial.comparison->gain);
      number("margin", trial.comparison->margin);
    }
    text("log", trial.log.string());
  }

  void add_series(const train::SeriesState& series) {
    const train::TrialRecord& best = series.trials[series.best_trial()];
    number("baseline_score", train::mean_score(series.trials[0].scores));
    number("best_score", train::mean_score(best.scores));
    count("best_trial", series.best_trial());
    text("best_commit", best.commit);
    number("seed_noise", series.noise().deviation());
  }

  std::string str(bool json) const { return json ? json_.str() + "\n" : lines_; }

 private:
  void line(std::string_view key, std::string_view value) {
    lines_ += fmt::format("{:<18}{}\n", fmt::format("{}:", key), value);
  }

  JsonObject json_;
  std::string lines_;
};

class Trial final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.required("SERIES", folder_, "The folder that holds the series");
    arguments.text("-m,--message", description_, "What this trial tries, for results.tsv");
    arguments.texts("--set", settings_, "Change a setting, as in model.depth=9", "KEY=VALUE");
    arguments.text("--recipe", recipe_, "A recipe's name or TOML file, in place of the best one",
                   "NAME|FILE");
    arguments.text("--data", data_, "Start a series on this data, and measure its baseline",
                   "DATA");
    arguments.number("--budget", budget_, 0.001, 1e7, "With --data: seconds of training in a run",
                     "SECONDS");
    arguments.integer("--steps", steps_, 1, 1'000'000'000, "With --data: steps in a run instead");
    arguments.text("--device", device_, "With --data: where to train (default: auto)", "NAME");
    declare_threads(arguments, threads_);
    arguments.flag("--json", json_, "Print one JSON object");
    arguments.footer(
        "A trial is `hearth train` on one to three seeds. It is kept if it beats the best so far\n"
        "by more than the seeds' noise, and later trials then start from it. With no option, this\n"
        "shows where the series stands. docs/research.md has instructions for a coding agent.\n\n"
        "Examples:\n"
        "  hearth trial night --data books/ --budget 300\n"
        "  hearth trial night -m \"one more layer\" --set model.depth=9");
  }

  void run() override {
    if (folder_.empty()) throw UsageError("SERIES is empty; name a folder");
    if (budget_ && steps_) throw UsageError("give --budget or --steps, not both");
    if (!data_ && (budget_ || steps_ || device_ || threads_)) {
      throw UsageError(
          "--budget, --steps, --device and --threads are frozen when --data starts a series, and "
          "go only with it");
    }
    try {
      print(summary().str(json_));
    } catch (const train::TrialRefused& refusal) {
      throw UsageError(refusal.what());
    }
  }

 private:
  TrialSummary summary() const {
    TrialSummary facts;
    if (!data_ && !description_ && !recipe_ && settings_.empty()) {
      const train::SeriesState state = train::Series::read(folder_);
      facts.count("trials", state.trials.size() - 1);
      facts.add_series(state);
      return facts;
    }
    ConsoleProgress progress;
    train::ChildRunner runner;
    train::Series series(folder_, runner, progress);
    const train::TrialReport trial =
        data_ ? series.start(terms(), proposal()) : series.run(proposal());
    facts.add_trial(trial, series.state().yardstick.metric);
    facts.add_series(series.state());
    return facts;
  }

  train::SeriesTerms terms() const {
    train::SeriesTerms result{.data = *data_};
    result.flags = {"--threads", std::to_string(threads_.value_or(usable_cores()))};
    if (device_) result.flags.insert(result.flags.end(), {"--device", *device_});
    if (budget_) result.budget = {"--budget", fmt::format("{}", *budget_)};
    if (steps_) result.budget = {"--steps", std::to_string(*steps_)};
    return result;
  }

  train::Proposal proposal() const {
    if (!data_ && trim_ascii(description_.value_or("")).empty())
      throw UsageError("say what this trial tries, as in -m \"wider MLP\"");
    train::Proposal result{.description = description_.value_or("baseline"), .recipe = recipe_};
    for (const std::string_view setting : settings_) {
      const size_t sign = setting.find('=');
      if (sign == std::string_view::npos)
        throw UsageError(
            fmt::format("--set takes section.key=value, not '{}'", printable(setting)));
      result.settings[std::string(trim_ascii(setting.substr(0, sign)))] = setting.substr(sign + 1);
    }
    return result;
  }

  std::string folder_;
  std::optional<std::string> description_;
  std::vector<std::string> settings_;
  std::optional<std::string> recipe_;
  std::optional<std::string> data_;
  std::optional<double> budget_;
  std::optional<int64_t> steps_;
  std::optional<std::string> device_;
  std::optional<int64_t> threads_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_trial() {
  return std::make_unique<Trial>();
}

}  // namespace hearth::cli
