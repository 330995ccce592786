#pragma once

#include "amica/results/analysis.h"

namespace hearth::amica {

struct Subject {
  fs::path recording;
  std::string folder;  // inside the study's
  std::optional<Summary> summary;
  std::string error;

  /// "done", "failed", "interrupted" or "waiting".
  std::string_view state() const;
};

/// The recordings that are named, and those in the named folders at any depth that are not
/// results. Each gets a folder of its own, named after as little of its path as tells it apart.
std::vector<Subject> find_subjects(const std::vector<fs::path>& inputs);

/// As CSV, in which no name is taken for a formula or a number.
std::string study_table(const std::vector<Subject>& subjects);

/// Fits those that are not finished, goes on past any that fail, and keeps study.csv up to date.
void run_study(std::vector<Subject>& subjects, const fs::path& out, AnalysisOptions options,
               Progress& progress);

}  // namespace hearth::amica
