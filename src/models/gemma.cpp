#include "models/gemma.h"

#include <cmath>

#include "models/hf_config.h"

namespace hearth {

Sandwich::Sandwich(ManifestBuilder& builder, NormLayer before, Block block,
                   const std::string& after)
    : before_(before),
      block_(std::move(block)),
      after_(NormLayer::rms(builder, after)),
      result_(builder.scratch("block's result", builder.manifest.width)) {}

void Sandwich::operator()(const Pass& pass, WeightId gain) const {
  const Rows result = pass.rows_of(result_, pass.x.width);
  block_(pass, before_.on(pass), {result});
  pass.run(Normalize{.in = result,
                     .norm = after_.on(pass),
                     .out = pass.x,
                     .accumulate = true,
                     .gain = pass[gain]});
}

Gemma::Gemma(ManifestBuilder& builder, const Rope& global, const Rope& local)
    : embedding_(builder.embedding()),
      global_rope_(global),
      local_rope_(local),
      head_(builder, NormLayer::rms(builder, "output_norm"), embedding_,
            builder.number("final_logit_softcapping", 0)) {
  builder.require({"rope.freq_base"});
}

void Gemma::embed(Pass& pass) const {
  const float scale = std::sqrt(static_cast<float>(pass.x.width));
  pass.run(Embed{.table = pass[embedding_], .ids = pass.tokens, .out = pass.x, .scale = scale});
  global_rope_.compute_angles(pass);
  local_rope_.compute_angles(pass);
}

// The defaults are those of transformers, which Gemma 3's multimodal folders rely on.
void translate_gemma(const HfConfig& config, int64_t global_head_size) {
  config.require_one_of("hidden_activation", {"gelu_pytorch_tanh", "gelu_new"});
  config.require_flag("attention_bias", false);
  config.require_number("attn_logit_softcapping", 0);
  config.tie_embeddings(true);
  config.copy_size("block_count", "num_hidden_layers");
  config.copy_size("context_length", "max_position_embeddings", 131072);
  config.copy_size("embedding_length", "hidden_size");
  config.copy_size("attention.head_count", "num_attention_heads", 8);
  config.set_size("attention.key_length", global_head_size);
  config.set_size("attention.value_length", global_head_size);
  config.copy_size("attention.sliding_window", "sliding_window");
  config.copy_number("attention.layer_norm_rms_epsilon", "rms_norm_eps", 1e-6);
  config.copy_number("final_logit_softcapping", "final_logit_softcapping", 0);
  translate_rope(config, global_head_size, {.base = 1e6});
  translate_local_rope(config);
}

HfNames gemma_hf_names() {
  return llama_hf_names().with({
      {"post_attention_norm", "layers.{0}.post_attention_layernorm"},
      {"ffn_norm", "layers.{0}.pre_feedforward_layernorm"},
      {"post_ffw_norm", "layers.{0}.post_feedforward_layernorm"},
  });
}

}  // namespace hearth
