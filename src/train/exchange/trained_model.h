#pragma once

#include <string>
#include <vector>

#include "base/error.h"

// A model in main memory, as it passes between the trainer and other programs' files.

namespace hearth::train {

struct ModelShape {
  std::string architecture;  // "autoresearch" or "llama"
  int layers = 0;
  int width = 0;
  int hidden = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  int vocabulary = 0;
  int context = 0;
  double rope_base = 0;
  double epsilon = 0;
  /// For each layer, the keys before its own that a query sees. Empty means all of them.
  std::vector<int> windows;
  double soft_cap = 0;
  /// Multiplies both branches of a Llama layer.
  double residual_scale = 1;
  bool tied_head = false;
};

/// Row by row, under its name in GGUF. A vector is one row.
struct NamedMatrix {
  std::string name;
  int rows = 0;
  int columns = 0;
  std::vector<float> values;
};

/// A model that a file's format cannot hold.
class UnfitModel : public Error {
 public:
  using Error::Error;
};

struct TrainedModel {
  ModelShape shape;
  std::vector<NamedMatrix> weights;
};

}  // namespace hearth::train
