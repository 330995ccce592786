#pragma once

#include <string>
#include <vector>

#include "models/manifest_builder.h"
#include "models/rope.h"

// The parts that architectures are made of. A constructor declares a part's tensors, for the
// builder's current layer, and a call adds its result to the residual stream.

namespace hearth {

class NormLayer {
 public:
  NormLayer() = default;  // no norm
  static NormLayer rms(ManifestBuilder& builder, const std::string& name, int width);
  static NormLayer centred(ManifestBuilder& builder, const std::string& name, int width);

  Norm on(const Pass& pass) const { return {pass[scale_], epsilon_, subtract_mean_, pass[bias_]}; }

 private:
  WeightId scale_;
  WeightId bias_;
  float epsilon_ = 0;
  bool subtract_mean_ = false;
};

/// A matrix, with its bias if the file has one.
struct Linear {
  Linear(ManifestBuilder& builder, const std::string& name, int inputs, int outputs);

  Project::Output into(const Pass& pass, const Rows& out) const {
    return {pass[weight], out, pass[bias]};
  }
  /// Adds its result to the residual stream.
  void add(Pass& pass, const Rows& in) const;

  WeightId weight;
  WeightId bias;
};

struct AttentionShape {
  explicit AttentionShape(const ManifestBuilder& builder);

  int query_width() const { return heads * kv.head_size; }
  int kv_width() const { return kv.heads * kv.head_size; }

  int heads;
  KvShape kv;
  int window = 0;
};

/// Causal self-attention, with q, k and v from three matrices or from one.
class Attention {
 public:
  Attention(ManifestBuilder& builder, const AttentionShape& shape, const Rope* rope,
            bool head_norms);

  void operator()(Pass& pass, const NormLayer& norm) const;

 private:
  AttentionShape shape_;
  const Rope* rope_;
  std::vector<Linear> inputs_;
  Linear output_;
  NormLayer q_norm_;
  NormLayer k_norm_;
  SlotId cache_;
  ScratchId qkv_;
  ScratchId mixed_;
};

/// down(activation(up x)), or with a gate: down(activation(gate x) * up x).
class FeedForward {
 public:
  FeedForward(ManifestBuilder& builder, Activation activation, bool gated);

  void operator()(Pass& pass, const NormLayer& norm) const;

 private:
  Activation activation_;
  int width_;
  WeightId gate_;
  Linear up_;
  Linear down_;
  ScratchId hidden_;
};

/// A router and its SwiGLU experts.
class MixtureOfExperts {
 public:
  explicit MixtureOfExperts(ManifestBuilder& builder);

  void operator()(Pass& pass, const NormLayer& norm) const;

 private:
  bool renormalize_;
  WeightId router_, gate_, up_, down_;
  ScratchId chosen_, weights_, outputs_;
};

/// The last norm and the logits. Without a matrix of its own it uses the embedding.
class OutputHead {
 public:
  OutputHead(ManifestBuilder& builder, NormLayer norm, WeightId embedding);

  void operator()(Pass& pass) const;

 private:
  NormLayer norm_;
  WeightId weight_;
};

}  // namespace hearth
