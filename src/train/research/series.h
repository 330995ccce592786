#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file_lock.h"
#include "train/research/series_state.h"

namespace hearth::train {

/// What a series is run on, for good.
struct SeriesTerms {
  std::string data;
  std::vector<std::string> flags;   // such as --device cpu
  std::vector<std::string> budget;  // --budget or --steps and its value, or nothing
};

/// An idea to try. An edit to the code needs no more than its description.
struct Proposal {
  std::string description;
  std::optional<std::string> recipe;
  SettingTexts settings;
};

struct TrialReport {
  size_t number = 0;
  TrialRecord record;
  std::optional<Comparison> comparison;  // with the best before it
  std::vector<std::string> changes;      // from that best: "code", and settings as key=value
  fs::path log;                          // of its last run
};

/// Trials whose scores compare, kept in a folder. One process at a time may add to it.
class Series {
 public:
  /// What the baseline and a trial that is not clearly worse are run on.
  static constexpr int seeds = 3;

  Series(const fs::path& folder, TrialRunner& runner, Progress& progress);

  static SeriesState read(const fs::path& folder);

  /// Measures the baseline, and freezes what it ran with. If it fails there is no series.
  TrialReport start(const SeriesTerms& terms, const Proposal& baseline);
  /// Logs the trial however it ends, unless it is refused or cancelled.
  TrialReport run(const Proposal& proposal);

  const SeriesState& state() const { return state_; }

 private:
  void lock();
  fs::path trial_folder(size_t number) const;
  TrialReport begin_trial(const Proposal& proposal) const;
  /// Runs the next seed, and adds its score or its failure to `report`.
  SeedOutcome run_seed(Variant& variant, TrialReport& report,
                       const std::vector<std::string>& more_flags = {});
  void require_same_yardstick(const Yardstick& used) const;
  void keep(const Variant& variant, const SettingTexts& resolved, const std::string& code);
  void log(const TrialRecord& record);

  fs::path folder_;
  TrialRunner& runner_;
  Progress& progress_;
  FileLock lock_;
  SeriesState state_;
};

}  // namespace hearth::train
