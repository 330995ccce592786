#pragma once

#include "support/loaded_model.h"
#include "train/exchange/random_weights.h"

// Those models, as the engine runs them.

namespace hearth::test {

std::vector<Token> random_text();
std::vector<float> expected_logits(std::string_view name);

/// Writes a GGUF without a tokenizer, and returns its path.
fs::path exported(const TempDir& dir, const train::TrainedModel& model);

/// Of random_text(), through a GGUF.
std::vector<float> logits_of(const train::TrainedModel& model);

}  // namespace hearth::test
