#pragma once

#include <gtest/gtest.h>

#include "base/system.h"
#include "support/helpers.h"
#include "train/run/learner.h"

namespace hearth::train {

using Changes = std::vector<std::pair<std::string, std::string>>;

inline Settings changed(const std::string& recipe, const Changes& changes) {
  Settings settings = Settings::open(recipe);
  for (const auto& [key, value] : changes) settings.set(key, value);
  return settings;
}

/// That which HEARTH_TEST_DEVICE names, or the CPU.
inline std::unique_ptr<Backend> tested_backend(Precision precision = Precision::Full) {
  Progress silent;
  return open_backend({environment("HEARTH_TEST_DEVICE").value_or("cpu"), precision, 2}, silent);
}

/// The generator that tests/generate/training_losses.py has too.
class Congruence {
 public:
  uint32_t next() { return (state_ = 1664525 * state_ + 1013904223) >> 8; }

  /// Every matrix is drawn, in the order that it was declared. Vectors keep their start.
  std::vector<float> weights(const Model& model, double spread) {
    ThreadPool one(1);
    std::vector<float> all = model.parameters.draw(0, one);
    for (const auto& [name, place, start, rule] : model.parameters.entries()) {
      if (name.find("norm") != std::string::npos || name.find("lambdas") != std::string::npos)
        continue;
      for (float& weight : std::span(all).subspan(place.offset, place.size()))
        weight = static_cast<float>((next() / 0x1p24 - 0.5) * spread);
    }
    return all;
  }

  std::vector<int32_t> tokens(int count, int vocabulary) {
    std::vector<int32_t> all(count);
    for (int32_t& token : all) token = static_cast<int32_t>(next() % vocabulary);
    return all;
  }

 private:
  uint32_t state_ = 1;
};

inline Settings golden_settings() {
  return changed("autoresearch", {{"model.depth", "4"},
                                  {"model.width", "64"},
                                  {"model.head_size", "32"},
                                  {"model.context", "8"}});
}

inline Learner::Gradient gradient_on(Learner& learner, const Batch& batch) {
  learner.start_gradient(batch);
  return learner.finish_gradient();
}

}  // namespace hearth::train
