#include "models/deepseek_layouts.h"
#include "models/engram.h"
#include "models/family.h"
#include "models/feed_forward.h"
#include "models/hyper_connection.h"
#include "models/latent_attention.h"
#include "models/mixed_connection.h"

// DeepSeek-V4.1-Flash, for text. It has several residual streams, which all start as the embedding.
//   streams += n-grams, in a few layers
//   streams = mixed streams + attention over latents(summed streams)
//   streams = mixed streams + experts(summed streams)
// Layers that see only their window have a plain rope, and the others a slower one, with YaRN.

namespace hearth {
namespace {

struct MixedLayer {
  MixedLayer(ManifestBuilder& builder, const NormLayer& plain_norm, const Rope& rope,
             LatentAttention::Sources& sources)
      : to_attention(builder, "attn", plain_norm),
        attention(LatentAttention(builder, rope, sources)),
        to_experts(builder, "ffn", plain_norm),
        experts(MixtureOfExperts(builder, {.activation = Activation::ClampedSilu,
                                           .shared = MixtureStyle::Shared::Plain,
                                           .by_softplus = true})) {
    if (Engram::is_in_layer(builder)) engram.emplace(builder, plain_norm);
    builder.leave_out("exp_probs_b_vl.bias");  // which routes the tokens of images
  }

  void operator()(Pass& pass) const {
    if (engram) (*engram)(pass);
    to_attention.around(pass, attention);
    to_experts.done_mixing(pass);
    to_experts.around(pass, experts);
  }

  std::optional<Engram> engram;
  MixedConnection to_attention;
  Block attention;
  MixedConnection to_experts;
  Block experts;
};

class DeepSeek41 final : public Architecture {
 public:
  explicit DeepSeek41(ManifestBuilder& builder)
      : embedding_(builder.embedding()),
        near_rope_(builder, latent_size_of(builder),
                   {.pairs_in_gguf = RopePairs::Adjacent, .scaled = false}),
        far_rope_(builder, latent_size_of(builder),
                  {.pairs_in_gguf = RopePairs::Adjacent,
                   .yarn_magnifies = false,
                   .base_setting = "attention.compress_rope_freq_base"}),
        head_(builder, NormLayer::rms(builder, "output_norm"), embedding_) {
    const NormLayer plain_norm = NormLayer::plain(builder, builder.manifest.residual_width());
    LatentAttention::Sources sources;
    layers_ = builder.each_layer([&] {
      return MixedLayer(builder, plain_norm,
                        tokens_per_latent(builder) > 0 ? far_rope_ : near_rope_, sources);
    });
  }

  void embed(Pass& pass) const override {
    embed_into_streams(pass, embedding_);
    near_rope_.compute_angles(pass);
    far_rope_.compute_angles(pass);
  }

  void layer(int index, Pass& pass) const override { layers_[index](pass); }
  void head(Pass& pass) const override { head_(layers_.back().to_experts.summed(pass)); }

 private:
  WeightId embedding_;
  Rope near_rope_, far_rope_;
  OutputHead head_;
  std::vector<MixedLayer> layers_;
};

std::unique_ptr<Architecture> build_deepseek41(ManifestBuilder& builder) {
  builder.require({"rope.dimension_count", "attention.compress_rope_freq_base"});
  builder.allow_only("hash_layer_count", {0});
  declare_streams(builder);
  auto model = std::make_unique<DeepSeek41>(builder);
  builder.require_tensor("output.weight", {builder.manifest.width, builder.manifest.vocabulary});
  return model;
}

}  // namespace

Family deepseek41_family() {
  return {.name = "deepseek41",
          .build = build_deepseek41,
          .update_gguf = update_deepseek41_layout,
          .unread_model_type = "deepseek_v41",
          .cure_for_last_part = "if the last is published as its Engram file, give that this name"};
}

}  // namespace hearth
