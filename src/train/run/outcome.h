#pragma once

#include "train/run/evaluation.h"

namespace hearth::train {

struct Outcome {
  enum class Status { Ok, Diverged, Interrupted };

  Status status = Status::Ok;
  Settings settings;  // with "auto" resolved
  std::string device;
  std::string data_fingerprint;

  std::optional<Score> score;
  int64_t eval_tokens = 0;
  double eval_seconds = 0;
  int64_t steps = 0;
  int64_t tokens = 0;
  int64_t bad_tokens = 0;
  int64_t parameters = 0;
  int epoch = 0;
  std::optional<double> train_loss;  // of the last step
  double training_seconds = 0;
  std::optional<double> first_step_seconds;  // from the start until it had ended
  double total_seconds = 0;
  std::optional<double> tokens_per_second, mfu_percent;
  uint64_t peak_bytes = 0;

  std::optional<std::string> gguf, sample;

  /// autoresearch's, and a few lines more.
  std::string summary() const;
  /// One object, on one line.
  std::string json() const;
};

}  // namespace hearth::train
