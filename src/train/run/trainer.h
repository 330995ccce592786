#pragma once

#include <functional>

#include "train/run/outcome.h"
#include "train/run/preparation.h"
#include "train/run/run_folder.h"

namespace hearth::train {

/// Seconds since the command began.
using Clock = std::function<double()>;

/// One run, from its first step or its checkpoint to its score.
class Trainer {
 public:
  /// All the arguments must outlive it. It takes the arrays out of `preparation`.
  Trainer(Preparation& preparation, Backend& backend, const RunFolder& folder, Clock clock,
          Progress& progress);

  /// A run that is cancelled saves a checkpoint. One that diverges keeps the last.
  Outcome run();

  TrainedModel trained_model() const;
  Probe probe();

 private:
  /// A step's batch, and where its source stood before it.
  struct Upcoming {
    std::vector<int64_t> source_state;
    int epoch;
    Batch batch;
  };

  int64_t step() const { return std::ssize(state_.steps); }
  int64_t step_tokens() const { return int64_t{step_rows_} * shape_.context; }
  double share_done() const;
  std::optional<double> tokens_per_second() const;
  std::optional<double> mfu_percent() const;

  void load(std::array<std::vector<float>, 3> arrays);
  void announce() const;
  Upcoming next_batch();
  /// These two return false if the model has diverged.
  bool take_step();
  bool save();
  Outcome::Status train();
  void count_bad_tokens(int64_t count);
  void show_step(double seconds);
  int64_t evaluation_rows() const;

  const Preparation& preparation_;
  Backend& backend_;
  const RunFolder& folder_;
  Clock clock_;
  Progress& progress_;

  RunLimits limits_;
  Schedule schedule_;
  Batch::Shape shape_;
  int step_rows_;
  double flops_per_token_;
  std::unique_ptr<RowSource> training_rows_, validation_rows_;
  Learner learner_;

  RunState state_;
  std::optional<Upcoming> upcoming_;
  std::optional<double> first_step_seconds_;
  int bad_token_warnings_ = 0;
};

}  // namespace hearth::train
