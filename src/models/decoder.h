#pragma once

#include "models/draft_head.h"
#include "models/layers.h"
#include "models/rope.h"

namespace hearth {

///   x += mixer(norm(x))
///   x += mlp(norm(x))
struct PreNormLayer {
  void operator()(Pass& pass) const;

  NormLayer mixer_norm;
  Block mixer;
  NormLayer mlp_norm;
  Block mlp;
};

/// What most families are: an embedding, rotary positions, pre-norm layers, an RMS norm and the
/// logits. `make_layer` is called for each layer in turn, and `make_draft_layer` for a draft head,
/// if one is included.
std::unique_ptr<Architecture> build_decoder(
    ManifestBuilder& builder, const Rope& rope, const std::function<PreNormLayer()>& make_layer,
    const std::function<DraftLayer()>& make_draft_layer = {});

}  // namespace hearth
