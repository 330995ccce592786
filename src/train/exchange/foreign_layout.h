#pragma once

#include <vector>

#include "train/exchange/trained_model.h"

// What follows the header in the checkpoints of karpathy/llama2.c and maderix/ANE.

namespace hearth::train {

// Both programs have these built in.
constexpr double foreign_rope_base = 10000;
constexpr double foreign_epsilon = 1e-5;

/// The next part of a file.
struct Section {
  enum class Content {
    Floats,
    Quantized,  // a signed byte for each weight, and then a float32 scale for each group of them
    Unused,     // float32 that is no weight
  };

  NamedMatrix described;
  Content content = Content::Floats;
};

std::vector<Section> llama2c_sections(const ModelShape& shape, int version);
std::vector<Section> ane_sections(const ModelShape& shape);

}  // namespace hearth::train
