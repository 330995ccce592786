#include "train/research/series.h"

#include <algorithm>
#include <cstdlib>

#include "base/make_folder.h"
#include "base/strings.h"
#include "train/data/result_files.h"
#include "train/research/results_table.h"

namespace hearth::train {
namespace {

constexpr const char* state_file = "series.json";
constexpr const char* seed_setting = "run.seed";
constexpr uintmax_t largest_kept_file = 256 << 10;

template <class... Args>
[[noreturn]] void refuse_trial(fmt::format_string<Args...> format, Args&&... args) {
  throw TrialRefused(fmt::format(format, std::forward<Args>(args)...));
}

/// A night's checkpoints would fill the disk. A run's recipe, result and plot are small.
void remove_large_files(const fs::path& folder) {
  std::error_code ignored;
  std::vector<fs::path> large;
  for (const auto& entry : fs::recursive_directory_iterator(folder, ignored)) {
    if (entry.is_regular_file() && entry.file_size() > largest_kept_file) large.push_back(entry);
  }
  for (const fs::path& path : large) fs::remove(path, ignored);
}

/// With a fixed number of steps, a larger model may honestly take far longer than the baseline.
double deadline_after(const SeedOutcome& baseline) {
  const auto steps = baseline.settings.find("run.steps");
  const bool by_steps = steps != baseline.settings.end() && std::atof(steps->second.c_str()) > 0;
  return 60 + (by_steps ? 10 : 2) * baseline.seconds;
}

void require_series(const fs::path& folder) {
  if (!fs::exists(folder / state_file))
    refuse_trial("{} holds no series; start one with --data", folder.string());
}

void refuse_a_seed(const Proposal& proposal) {
  if (proposal.settings.contains(seed_setting)) {
    refuse_trial("{} cannot be set: a change of seed is only noise, and the series picks its own",
                 seed_setting);
  }
}

std::vector<std::string> changed_settings(const SettingTexts& before, const SettingTexts& after) {
  std::vector<std::string> changes;
  for (const auto& [key, value] : after) {
    if (key != seed_setting && (!before.contains(key) || before.at(key) != value))
      changes.push_back(fmt::format("{}={}", key, value));
  }
  return changes;
}

}  // namespace

Series::Series(const fs::path& folder, TrialRunner& runner, Progress& progress)
    : folder_(folder), runner_(runner), progress_(progress), lock_(folder / series_lock_name) {}

SeriesState Series::read(const fs::path& folder) {
  require_series(folder);
  return read_series_state(folder / state_file);
}

TrialReport Series::start(const SeriesTerms& terms, const Proposal& baseline) {
  refuse_a_seed(baseline);
  Variant variant = derive_variant({}, baseline.recipe, baseline.settings);
  make_folder(folder_);
  // A baseline that failed leaves the lock's file, which marks the folder as ours.
  if (!fs::is_empty(folder_) && !fs::exists(folder_ / series_lock_name))
    refuse_trial("{} holds other files; start the series in a new folder", folder_.string());
  lock();
  if (fs::exists(folder_ / state_file)) {
    refuse_trial(
        "{} holds a series already, whose data and budget are frozen; leave out --data, or "
        "use a new folder",
        folder_.string());
  }

  state_ = {};
  std::error_code ignored;
  state_.data = fs::exists(terms.data, ignored) ? fs::absolute(terms.data).string() : terms.data;
  state_.flags = terms.flags;
  TrialReport report = begin_trial(baseline);
  const auto run_baseline = [&](const std::vector<std::string>& more_flags) {
    const SeedOutcome outcome = run_seed(variant, report, more_flags);
    if (!outcome.failure.empty())
      fail("the baseline failed: {}; see {}", outcome.failure, report.log.string());
    return outcome;
  };
  // The first run has no deadline, and sets none that lasts: it may download and tokenize the data.
  SeedOutcome outcome = run_baseline(terms.budget);
  state_.yardstick = outcome.yardstick;
  for (const auto& [key, value] : outcome.settings) {
    if (is_frozen_setting(key)) state_.frozen[key] = value;
  }
  for (int seed = 2; seed <= seeds; ++seed) {
    state_.deadline = deadline_after(outcome);
    outcome = run_baseline({});
  }
  report.record.verdict = Verdict::Keep;
  keep(variant, outcome.settings, runner_.code_fingerprint());
  log(report.record);
  return report;
}

TrialReport Series::run(const Proposal& proposal) {
  require_series(folder_);
  lock();
  state_ = read(folder_);
  refuse_a_seed(proposal);
  for (const auto& [key, value] : proposal.settings) {
    if (state_.frozen.contains(key)) {
      refuse_trial(
          "{} is frozen at {} for this series, or its scores would not compare; start "
          "another to change it",
          key, state_.frozen.at(key));
    }
  }
  const std::string code = runner_.code_fingerprint();
  if (code == state_.best_code && !proposal.recipe && proposal.settings.empty()) {
    refuse_trial(
        "nothing has changed since the best trial; give --set or --recipe, or edit the "
        "code in a checkout and run this through scripts/hearth, which rebuilds");
  }

  Variant variant = derive_variant(state_.best, proposal.recipe, proposal.settings);
  TrialReport report = begin_trial(proposal);
  TrialRecord& record = report.record;
  // Even a clear gain is run on every seed, since later trials will be measured against it.
  for (int seed = 1; seed <= seeds && record.verdict != Verdict::Discard; ++seed) {
    const SeedOutcome outcome = run_seed(variant, report);
    report.comparison.reset();
    if (!outcome.failure.empty()) break;
    report.changes = changed_settings(state_.best_resolved, outcome.settings);
    if (code != state_.best_code) report.changes.insert(report.changes.begin(), "code");
    if (report.changes.empty()) {
      record.verdict = Verdict::Discard;
      record.reason = "the code and settings are the best trial's, so any difference is noise";
      break;
    }
    report.comparison =
        compare_scores(record.scores, state_.trials[state_.best_trial()].scores, state_.noise());
    record.verdict = report.comparison->verdict;
    if (seed == seeds && record.verdict == Verdict::Keep) keep(variant, outcome.settings, code);
  }
  log(record);
  return report;
}

void Series::lock() {
  if (!lock_.try_lock()) {
    fail("another trial is running in {}; wait for it, since two at once would slow each other",
         folder_.string());
  }
}

fs::path Series::trial_folder(size_t number) const {
  return folder_ / "trials" / fmt::format("{:04}", number);
}

TrialReport Series::begin_trial(const Proposal& proposal) const {
  TrialReport report;
  report.number = state_.trials.size();
  fs::remove_all(trial_folder(report.number));  // left by one that was refused or cancelled
  make_folder(trial_folder(report.number));
  report.record.commit = runner_.commit();
  report.record.description = proposal.description;
  return report;
}

SeedOutcome Series::run_seed(Variant& variant, TrialReport& report,
                             const std::vector<std::string>& more_flags) {
  TrialRecord& record = report.record;
  const int seed = int(record.scores.size()) + 1;
  const fs::path folder = trial_folder(report.number);
  SeedRun run{.data = state_.data,
              .recipe = variant.recipe_name,
              .flags = state_.flags,
              .settings = state_.frozen,
              .seed = seed,
              .folder = folder / fmt::format("seed-{}", seed),
              .log = folder / fmt::format("seed-{}.log", seed),
              .deadline = state_.deadline};
  run.flags.insert(run.flags.end(), more_flags.begin(), more_flags.end());
  run.settings.insert(variant.settings.begin(), variant.settings.end());  // the frozen ones stay
  if (!variant.recipe_text.empty()) {
    run.recipe = folder / "given.toml";
    replace_file(run.recipe, variant.recipe_text);
  }
  report.log = run.log;
  progress_.note(fmt::format("trial {}, seed {}: see {}", report.number, seed, run.log.string()));
  const SeedOutcome outcome = runner_.run(run, progress_);
  remove_large_files(run.folder);
  if (!outcome.failure.empty()) {
    record.verdict = Verdict::Crash;
    record.reason = outcome.failure;
    return outcome;
  }
  if (!state_.yardstick.metric.empty()) require_same_yardstick(outcome.yardstick);
  pin_sizes(variant, outcome.settings);
  record.scores.push_back(outcome.score);
  record.peak_memory_mib = std::max(record.peak_memory_mib, outcome.peak_memory_mib);
  progress_.note(fmt::format("trial {}, seed {}: {} {:.6f}", report.number, seed,
                             outcome.yardstick.metric, outcome.score));
  return outcome;
}

void Series::require_same_yardstick(const Yardstick& used) const {
  const auto require = [&](std::string_view what, std::string Yardstick::* field) {
    if (used.*field == state_.yardstick.*field) return;
    fail(
        "the {} changed from {} to {}, so this score does not compare and is not logged; undo "
        "that, or start another series",
        what, state_.yardstick.*field, used.*field);
  };
  require("data's fingerprint", &Yardstick::data_fingerprint);
  require("metric", &Yardstick::metric);
  require("number of evaluated tokens", &Yardstick::evaluated_tokens);
  require("device", &Yardstick::device);
}

void Series::keep(const Variant& variant, const SettingTexts& resolved, const std::string& code) {
  state_.best = variant;
  state_.best_resolved = resolved;
  state_.best_code = code;
}

/// The state is written first, and the other files follow from it, so a kill between them mends.
void Series::log(const TrialRecord& record) {
  state_.trials.push_back(record);
  replace_file(folder_ / state_file, series_state_text(state_));
  replace_file(folder_ / "results.tsv", results_table(state_.trials));
  const fs::path recipe = trial_folder(state_.best_trial()) / "seed-1" / "recipe.toml";
  if (fs::exists(recipe)) replace_file(folder_ / "best.toml", read_file(recipe, largest_kept_file));
}

}  // namespace hearth::train
