#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"

// All that a run needs to go on as if it had never stopped. docs/training.md gives the layout.

namespace hearth::train {

struct StepRecord {
  double loss = 0;
  double gradient_norm = 0;
  double rate = 0;

  bool operator==(const StepRecord&) const = default;
};

struct RunState {
  std::string recipe;  // as TOML
  std::string data_fingerprint;
  std::string parameters;  // their names and shapes, which an edit to the model may change
  std::vector<StepRecord> steps;
  int64_t timed_steps = 0;
  double timed_seconds = 0;
  int64_t bad_tokens = 0;
  std::vector<int64_t> rows;  // the state of their source

  bool operator==(const RunState&) const = default;
};

struct SavedRun {
  RunState state;
  /// The weights, and the optimizer's first and second moments.
  std::array<std::vector<float>, 3> arrays;

  bool operator==(const SavedRun&) const = default;
};

/// The old file stays until the new one is whole.
void write_checkpoint(const fs::path& path, const SavedRun& saved);
/// Checks every size against the file's, and then the checksum, before it allocates.
SavedRun read_checkpoint(const fs::path& path);

}  // namespace hearth::train
