#pragma once

#include "models/layers.h"

namespace hearth {

/// A second, small embedding for each layer, which gives a model many parameters that cost little
/// to read. From a token and its embedding x, with a slice of `size` for each layer:
///   u = (norm(projection x / sqrt(width)) + sqrt(size) table[token]) / sqrt(2)
class PerLayerInputs {
 public:
  PerLayerInputs(ManifestBuilder& builder, int size);

  /// Once a step, after the embedding.
  void compute(const Pass& pass) const;
  /// proj(gelu(gate x) * u), with the current layer's slice of u. It needs all the step's rows.
  Block reader(ManifestBuilder& builder) const;

 private:
  int size_, width_;
  WeightId table_;
  Linear projection_;
  NormLayer norm_;
  WeightId gain_;
  ScratchId inputs_, work_;
};

}  // namespace hearth
