#pragma once

#include "models/layers.h"

namespace hearth {

/// A layer's own table, whose row for a token is added to that token's values. From the attention's
/// input u, for each K/V head:
///   v += 2 sigmoid(gate u) table[token]
class ValueEmbedding {
 public:
  static bool is_in_layer(const ManifestBuilder& builder);

  ValueEmbedding(ManifestBuilder& builder, KvShape shape);

  /// Once a step, before the layers, since only the first device has the tokens.
  void look_up(const Pass& pass) const;
  /// For the product that makes the values.
  Project::Output gates(const Pass& pass) const;
  void add_to(const Pass& pass, const Rows& values) const;

 private:
  int heads_, width_;
  WeightId table_, gate_, factors_;
  ScratchId embedded_, gates_;
};

}  // namespace hearth
