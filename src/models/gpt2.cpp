#include "models/attention.h"
#include "models/decoder.h"
#include "models/family.h"
#include "models/feed_forward.h"
#include "models/hf_config.h"

// GPT-2: learned positions, LayerNorm, and biases throughout.
//   x += attention(norm(x))
//   x += down(gelu(up(norm(x))))

namespace hearth {
namespace {

class Gpt2 final : public Architecture {
 public:
  explicit Gpt2(ManifestBuilder& builder)
      : embedding_(builder.embedding()),
        positions_(builder.weight("position_embd.weight", Role::Lookup,
                                  {builder.manifest.width, builder.manifest.context})),
        head_(builder, NormLayer::centred(builder, "output_norm"), embedding_),
        layers_(builder.each_layer([&]() -> PreNormLayer {
          return {NormLayer::centred(builder, "attn_norm"), Attention(builder, {.biases = true}),
                  NormLayer::centred(builder, "ffn_norm"),
                  FeedForward(builder, {.activation = Activation::GeluTanh, .gated = false})};
        })) {
    builder.manifest.context_is_fixed = true;
  }

  void embed(Pass& pass) const override {
    pass.run(Embed{pass[embedding_], pass.tokens, pass.x});
    pass.run(
        Embed{.table = pass[positions_], .ids = pass.positions, .out = pass.x, .accumulate = true});
  }

  void layer(int index, Pass& pass) const override { layers_[index](pass); }
  void head(Pass& pass) const override { head_(pass); }

 private:
  WeightId embedding_;
  WeightId positions_;
  OutputHead head_;
  std::vector<PreNormLayer> layers_;
};

void translate_gpt2(const HfConfig& config) {
  config.require_one_of("activation_function", {"gelu_new", "gelu_pytorch_tanh"});
  config.require_flag("scale_attn_weights", true);
  config.require_flag("scale_attn_by_inverse_layer_idx", false);
  config.tie_embeddings(true);
  config.copy_size("block_count", "n_layer");
  config.copy_size("context_length", "n_positions");
  config.copy_size("attention.head_count", "n_head");
  config.set_size("attention.key_length", config.quotient("n_embd", "n_head"));
  config.copy_size("feed_forward_length", "n_inner",
                   4 * config.copy_size("embedding_length", "n_embd"));
  config.copy_number("attention.layer_norm_epsilon", "layer_norm_epsilon", 1e-5);
}

}  // namespace

Family gpt2_family() {
  constexpr Layout conv1d{.transposed = true};
  return {"gpt2",
          {"gpt2"},
          {{
              {"token_embd", "wte"},
              {"position_embd", "wpe"},
              {"output_norm", "ln_f"},
              {"attn_norm", "h.{0}.ln_1"},
              {"attn_qkv", "h.{0}.attn.c_attn", conv1d},
              {"attn_output", "h.{0}.attn.c_proj", conv1d},
              {"ffn_norm", "h.{0}.ln_2"},
              {"ffn_up", "h.{0}.mlp.c_fc", conv1d},
              {"ffn_down", "h.{0}.mlp.c_proj", conv1d},
          }},
          translate_gpt2,
          [](ManifestBuilder& builder) -> std::unique_ptr<Architecture> {
            return std::make_unique<Gpt2>(builder);
          }};
}

}  // namespace hearth
