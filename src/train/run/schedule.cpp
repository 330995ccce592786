#include "train/run/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace hearth::train {

Schedule::Schedule(const Settings& settings)
    : warmup_(settings.number("schedule.warmup", 0, 1)),
      warmdown_(settings.number("schedule.warmdown", 0, 1)),
      final_(settings.number("schedule.final", 0, 1)),
      clip_(settings.number("schedule.clip", 0, 1e9)),
      warmup_steps_(settings.integer("schedule.warmup_steps", 0, INT32_MAX)),
      is_cosine_(settings.choice("schedule.curve", {"linear", "cosine"}) == "cosine") {
  if (!settings.has("muon.momentum")) return;
  first_momentum_ = settings.number("muon.first_momentum", 0, 1);
  momentum_ = settings.number("muon.momentum", 0, 1);
  ramp_steps_ = settings.integer("muon.ramp_steps", 0, INT32_MAX);
}

double Schedule::rate_at(int64_t step, double progress) const {
  if (step < warmup_steps_) return static_cast<double>(step + 1) / warmup_steps_;
  if (progress < warmup_) return progress / warmup_;
  // By the clock, the warm-up steps are taken to have been as long as the others.
  const double warmed = step > 0 ? progress * warmup_steps_ / static_cast<double>(step) : 0;
  const double left = progress < 1 ? (1 - progress) / (1 - warmed) : 0;
  if (left >= warmdown_) return 1;
  const double height = left / warmdown_;
  return std::lerp(final_, 1.0,
                   is_cosine_ ? (1 - std::cos(std::numbers::pi * height)) / 2 : height);
}

Pace Schedule::at(int64_t step, double progress) const {
  const double ramp = step < ramp_steps_ ? static_cast<double>(step) / ramp_steps_ : 1;
  return {step, rate_at(step, progress), std::lerp(first_momentum_, momentum_, ramp), 1 - progress,
          clip_};
}

}  // namespace hearth::train
