#pragma once

#include "models/attention.h"
#include "models/family.h"

// What Gemma 3 and 4 have in common.

namespace hearth {

/// A block with a norm on each side: x = gain * (x + after(block(before(x)))).
class Sandwich {
 public:
  Sandwich(ManifestBuilder& builder, NormLayer before, Block block, const std::string& after);

  void operator()(const Pass& pass, WeightId gain = {}) const;

 private:
  NormLayer before_;
  Block block_;
  NormLayer after_;
  ScratchId result_;
};

/// All but the layers: an embedding times sqrt(width), a rope for the global layers and another for
/// the sliding ones, and logits that may have a soft cap.
class Gemma : public Architecture {
 public:
  static constexpr int global_interval = 6;

  void embed(Pass& pass) const override;
  void head(Pass& pass) const override { head_(pass); }

 protected:
  Gemma(ManifestBuilder& builder, const Rope& global, const Rope& local);

  const Rope& rope_for(int window) const { return window > 0 ? local_rope_ : global_rope_; }

 private:
  WeightId embedding_;
  Rope global_rope_, local_rope_;
  OutputHead head_;
};

void translate_gemma(const HfConfig& config, int64_t global_head_size);

HfNames gemma_hf_names();

}  // namespace hearth
