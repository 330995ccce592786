#pragma once

#include <string>
#include <vector>

#include "train/research/runner.h"
#include "train/research/variant.h"
#include "train/research/verdict.h"

namespace hearth::train {

struct TrialRecord {
  std::string commit;
  std::string description;
  Verdict verdict = Verdict::Crash;
  std::string reason;          // for a verdict that the scores do not explain
  std::vector<double> scores;  // of seeds 1, 2 and so on
  double peak_memory_mib = 0;
};

/// All that a series remembers.
struct SeriesState {
  std::string data;
  std::vector<std::string> flags;  // of every run
  SettingTexts frozen;
  Yardstick yardstick;
  double deadline = no_deadline;

  Variant best;
  SettingTexts best_resolved;
  std::string best_code;  // its fingerprint

  std::vector<TrialRecord> trials;  // the baseline is the first

  /// The number of the last trial that was kept.
  size_t best_trial() const;
  SeedNoise noise() const;
};

SeriesState read_series_state(const fs::path& path);
std::string series_state_text(const SeriesState& state);

}  // namespace hearth::train
