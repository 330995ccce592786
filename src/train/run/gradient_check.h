#pragma once

#include "train/models/model.h"

namespace hearth::train {

struct GradientCheck {
  /// Of the float64 gradient from central differences, along a random direction.
  static constexpr double difference_tolerance = 1e-4;
  /// Of a device's, in float32, from the float64 one.
  static constexpr double device_tolerance = 1e-3;

  std::string name;
  double difference_error = 0;
  double device_error = 0;
  bool is_used = false;  // whether the loss depends on it at all

  bool passed() const {
    return is_used && difference_error <= difference_tolerance && device_error <= device_tolerance;
  }
};

/// For each parameter of a small copy of the recipe's model, with random weights.
std::vector<GradientCheck> check_gradients(Settings settings, Backend& device, Progress& progress);
std::vector<GradientCheck> check_gradients(const Model& model, Backend& device, Progress& progress);

}  // namespace hearth::train
