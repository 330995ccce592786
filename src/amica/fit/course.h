#pragma once

#include <span>

#include "amica/fit/decomposition.h"
#include "amica/fit/settings.h"

// AMICA's schedule of learning rates, and its rules for stopping.

namespace hearth::amica {

/// Takes in the last of the likelihoods: cuts the rates if it fell, and may set `stop`.
void judge_iteration(Course& course, std::span<const double> log_likelihoods, double step_norm,
                     const Settings& settings);

/// A rests for six iterations after each time that components may be merged, even if none can be.
bool moves_mixing(int iteration, const Settings& settings);

/// Before A moves, the rate climbs towards its cap.
void ramp_up(Course& course, bool is_newtons, const Settings& settings);

}  // namespace hearth::amica
