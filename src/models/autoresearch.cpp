#include "models/attention.h"
#include "models/decoder.h"
#include "models/family.h"
#include "models/feed_forward.h"

// The model of karpathy/autoresearch, as `hearth train` writes it. No norm has weights.
//   x = x0 = norm(embedding)
// and in each layer
//   x = a x + b x0, with two learned numbers
//   x += attention(norm(x)), with norms on q and k, a window, and in some layers a value embedding
//   x += down(relu(up(norm(x)))^2)
// The logits have a soft cap.

namespace hearth {
namespace {

class Autoresearch final : public Architecture {
 public:
  explicit Autoresearch(ManifestBuilder& builder)
      : embedding_(builder.embedding()),
        norm_(NormLayer::plain(builder, builder.manifest.width)),
        rope_(builder, head_size_of(builder)),
        x0_(builder.lasting_scratch("normed embedding", builder.manifest.width)),
        head_(builder, norm_, embedding_, builder.number("final_logit_softcapping")),
        layers_(builder.each_layer([&] { return make_layer(builder); })) {}

  void embed(Pass& pass) const override {
    pass.run(Embed{pass[embedding_], pass.tokens, x0(pass)});
    pass.run(Normalize{x0(pass), norm_.on(pass), pass.x});
    pass.run(Normalize{pass.x, {}, x0(pass)});  // a copy
    rope_.compute_angles(pass);
    for (const Layer& layer : layers_) {
      if (layer.value_embedding) layer.value_embedding->look_up(pass);
    }
  }

  void layer(int index, Pass& pass) const override {
    pass.run(Blend{x0(pass), pass[layers_[index].lambdas], pass.x});
    layers_[index].branches(pass);
  }

  void head(Pass& pass) const override { head_(pass); }

 private:
  struct Layer {
    WeightId lambdas;
    std::optional<ValueEmbedding> value_embedding;
    PreNormLayer branches;
  };

  Layer make_layer(ManifestBuilder& builder) const {
    const int window = builder.size("attention.sliding_window", INT32_MAX);
    AttentionStyle attention{.rope = rope_,
                             .window = window < builder.manifest.context ? window : 0,
                             .plain_head_norms = true};
    if (ValueEmbedding::is_in_layer(builder))
      attention.value_embedding.emplace(builder, kv_shape_of(builder));
    return {builder.vector("lambdas.weight", 2),
            attention.value_embedding,
            {norm_, Attention(builder, attention), norm_,
             FeedForward(builder, {.activation = Activation::SquaredRelu, .gated = false})}};
  }

  Rows x0(const Pass& pass) const { return pass.rows_of(x0_, pass.x.width); }

  WeightId embedding_;
  NormLayer norm_;
  Rope rope_;
  ScratchId x0_;
  OutputHead head_;
  std::vector<Layer> layers_;
};

}  // namespace

Family autoresearch_family() {
  return {.name = "autoresearch",  // which transformers lacks, so there are no folders of it
          .build = [](ManifestBuilder& builder) -> std::unique_ptr<Architecture> {
            return std::make_unique<Autoresearch>(builder);
          }};
}

}  // namespace hearth
