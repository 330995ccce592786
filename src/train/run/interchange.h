#pragma once

#include "train/models/model.h"

// Between a model's one array of weights and the named matrices of other programs.

namespace hearth::train {

TrainedModel named_weights(const Model& model, std::span<const float> weights);

/// Gives the settings the shape of an imported model. Their context stays.
void adopt_shape(Settings& settings, const ModelShape& shape);

/// Throws unless `imported` has exactly the model's matrices.
std::vector<float> flat_weights(const Model& model, const TrainedModel& imported);

/// A line for each parameter, with its name and shape.
std::string describe_parameters(const Model& model);

}  // namespace hearth::train
