#pragma once

#include "train/recipes/settings.h"

namespace hearth::train {

/// What changes from one update to the next.
struct Pace {
  int64_t step = 0;     // from 0
  double rate = 1;      // multiplies every learning rate
  double momentum = 0;  // Muon's
  double decay = 1;     // multiplies Muon's weight decay
  double clip = 0;      // the gradient's largest norm, or 0
};

class Schedule {
 public:
  explicit Schedule(const Settings& settings);

  /// `progress` is the share of the run that came before this step, by the clock or by steps.
  Pace at(int64_t step, double progress) const;

 private:
  double rate_at(int64_t step, double progress) const;

  double warmup_, warmdown_, final_, clip_;
  int warmup_steps_;
  bool is_cosine_;
  double first_momentum_ = 0, momentum_ = 0;
  int ramp_steps_ = 0;
};

}  // namespace hearth::train
