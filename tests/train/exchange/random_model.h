#pragma once

#include "support/loaded_model.h"
#include "train/exchange/trained_model.h"

// The models of tests/generate/exported_models.py.

namespace hearth::test {

/// A linear congruential generator.
class Draws {
 public:
  /// Of 24 bits.
  uint32_t next() { return (state_ = 1664525 * state_ + 1013904223) >> 8; }

 private:
  uint32_t state_ = 1;
};

train::ModelShape shape_named(std::string_view name);

/// Each weight has this many bits. Float16 holds 11.
train::TrainedModel random_model(const train::ModelShape& shape, Draws& draws, int bits);
train::TrainedModel random_model(std::string_view name);

std::vector<Token> random_text();
std::vector<float> expected_logits(std::string_view name);

train::NamedMatrix& weight_named(train::TrainedModel& model, std::string_view name);

/// Writes a GGUF without a tokenizer, and returns its path.
fs::path exported(const TempDir& dir, const train::TrainedModel& model);

/// Of random_text(), through a GGUF.
std::vector<float> logits_of(const train::TrainedModel& model);

}  // namespace hearth::test
