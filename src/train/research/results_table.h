#pragma once

#include <span>
#include <string>

#include "train/research/series_state.h"

namespace hearth::train {

/// results.tsv, in autoresearch's five columns. It knows three statuses, so a trial that was too
/// close to call is a discard whose description says so.
std::string results_table(std::span<const TrialRecord> trials);

}  // namespace hearth::train
