#include "models/llama.h"

#include <functional>

#include "models/hf_config.h"
#include "models/layers.h"

// Llama, Mistral and SmolLM2:
//   x += attention(norm(x)), with rotary positions and grouped K/V heads
//   x += SwiGLU(norm(x))

namespace hearth {
namespace {

class Llama final : public Architecture {
 public:
  Llama(ManifestBuilder& builder, const LlamaVariant& variant, const AttentionShape& shape)
      : embedding_(builder.embedding()),
        rope_(builder, shape.kv.head_size, variant.pairs_in_gguf),
        head_(builder, NormLayer::rms(builder, "output_norm", builder.manifest.width), embedding_) {
    const int width = builder.manifest.width;
    for (builder.layer = 0; builder.layer < builder.manifest.layers; ++builder.layer) {
      layers_.push_back({NormLayer::rms(builder, "attn_norm", width),
                         Attention(builder, shape, &rope_, variant.head_norms),
                         NormLayer::rms(builder, "ffn_norm", width),
                         variant.experts ? Mlp(MixtureOfExperts(builder))
                                         : Mlp(FeedForward(builder, Activation::Silu, true))});
    }
  }

  void embed(Pass& pass) const override {
    pass.run(Embed{pass[embedding_], pass.tokens, pass.x});
    rope_.compute_angles(pass);
  }

  void layer(int index, Pass& pass) const override {
    const Layer& layer = layers_[index];
    layer.attention(pass, layer.attention_norm);
    layer.mlp(pass, layer.mlp_norm);
  }

  void head(Pass& pass) const override { head_(pass); }

 private:
  using Mlp = std::function<void(Pass&, const NormLayer&)>;

  struct Layer {
    NormLayer attention_norm;
    Attention attention;
    NormLayer mlp_norm;
    Mlp mlp;
  };

  WeightId embedding_;
  Rope rope_;
  OutputHead head_;
  std::vector<Layer> layers_;
};

void translate_llama_or_mistral(const HfConfig& config) {
  config.require_flag("mlp_bias", false);
  translate_llama(config);
  config.copy_size("feed_forward_length", "intermediate_size");
  if (config.json.string("model_type") == "mistral" && config.json.contains("sliding_window")) {
    config.copy_size("attention.sliding_window", "sliding_window");
  }
}

std::unique_ptr<Architecture> build_llama_or_mistral(ManifestBuilder& builder) {
  if (builder.number("expert_count", 0) > 0)
    builder.refuse("Mixtral's experts are not implemented");
  return build_llama(builder, {.pairs_in_gguf = RopePairs::Adjacent, .window = true});
}

}  // namespace

std::unique_ptr<Architecture> build_llama(ManifestBuilder& builder, const LlamaVariant& variant) {
  AttentionShape shape(builder);
  if (variant.window && builder.number("attention.sliding_window", 0) > 0) {
    shape.window = builder.size("attention.sliding_window", INT32_MAX);
  }
  return std::make_unique<Llama>(builder, variant, shape);
}

std::vector<HfName> llama_hf_names() {
  return {
      {"token_embd", "embed_tokens"},
      {"output_norm", "norm"},
      {"attn_norm", "layers.{0}.input_layernorm"},
      {"attn_q", "layers.{0}.self_attn.q_proj"},
      {"attn_k", "layers.{0}.self_attn.k_proj"},
      {"attn_v", "layers.{0}.self_attn.v_proj"},
      {"attn_q_norm", "layers.{0}.self_attn.q_norm"},
      {"attn_k_norm", "layers.{0}.self_attn.k_norm"},
      {"attn_output", "layers.{0}.self_attn.o_proj"},
      {"ffn_norm", "layers.{0}.post_attention_layernorm"},
      {"ffn_gate", "layers.{0}.mlp.gate_proj"},
      {"ffn_up", "layers.{0}.mlp.up_proj"},
      {"ffn_down", "layers.{0}.mlp.down_proj"},
  };
}

void translate_llama(const HfConfig& config, std::optional<int64_t> head_size) {
  config.require_one_of("hidden_act", {"silu", "swish"});
  config.tie_embeddings(false);
  config.copy_size("block_count", "num_hidden_layers");
  config.copy_size("context_length", "max_position_embeddings");
  config.copy_number("attention.layer_norm_rms_epsilon", "rms_norm_eps", 1e-6);
  config.copy_size("embedding_length", "hidden_size");
  const int64_t heads = config.copy_size("attention.head_count", "num_attention_heads");
  config.copy_size("attention.head_count_kv", "num_key_value_heads", heads);
  if (!head_size && !config.json.contains("head_dim"))
    head_size = config.quotient("hidden_size", "num_attention_heads");
  head_size = config.copy_size("attention.key_length", "head_dim", head_size);
  config.copy_size("attention.value_length", "head_dim", head_size);
  translate_rope(config, *head_size);
}

Family llama_family() {
  return {"llama",
          {"llama", "mistral"},
          llama_hf_names(),
          translate_llama_or_mistral,
          build_llama_or_mistral};
}

}  // namespace hearth
