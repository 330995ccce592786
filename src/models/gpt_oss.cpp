#include "models/attention.h"
#include "models/decoder.h"
#include "models/feed_forward.h"
#include "models/hf_config.h"
#include "models/llama.h"

// gpt-oss. Every other layer attends within a sliding window, and every matrix in a layer has a
// bias.
//   x += attention(norm(x)), where each head has a sink that can take weight away from all tokens
//   x += experts(norm(x)), each a SwiGLU whose inputs are cut off at 7
//
// Its router takes the softmax of the best logits, which is the softmax of all, renormalized.

namespace hearth {
namespace {

constexpr int gpt_oss_global_interval = 2;

std::unique_ptr<Architecture> build_gpt_oss(ManifestBuilder& builder) {
  builder.require({"rope.freq_base"});
  builder.allow_only("rope.freq_base_swa", {builder.number("rope.freq_base")});
  const Rope rope(builder, head_size_of(builder), {.yarn_truncates = false});
  auto decoder = build_decoder(builder, rope, [&]() -> PreNormLayer {
    const int window = window_of(builder, gpt_oss_global_interval);
    return {NormLayer::rms(builder, "attn_norm"),
            Attention(builder, {.rope = rope, .window = window, .biases = true, .sinks = true}),
            NormLayer::rms(builder, "post_attention_norm"),
            MixtureOfExperts(builder, {.activation = Activation::ClampedSwiglu, .biases = true})};
  });
  // Its embedding is never its output matrix, so a file without one is damaged.
  builder.require_tensor("output.weight", {builder.manifest.width, builder.manifest.vocabulary});
  return decoder;
}

void translate_gpt_oss(const HfConfig& config) {
  const Metadata& json = config.json;
  config.require_flag("attention_bias", true);
  config.require_flag("tie_word_embeddings", false);
  config.require_number("swiglu_limit", swiglu_limit);
  config.require_number("swiglu_alpha", 1.702);
  // transformers would take that to mean the published models' YaRN.
  if (!json.has_prefix("rope_parameters.") && !json.has_prefix("rope_scaling."))
    config.refuse("no rope_parameters");
  translate_llama(config, {.head_size = 64, .epsilon = 1e-5, .rope = {.base = 150000}});
  config.copy_size("attention.sliding_window", "sliding_window");
  config.set_pattern(window_pattern, window_pattern,
                     config.layers_of_type("sliding_attention", "", gpt_oss_global_interval));
  config.copy_size("expert_count", "num_local_experts");
  config.copy_size("expert_used_count", "num_experts_per_tok");
  config.copy_size("expert_feed_forward_length", "intermediate_size");
  config.copy_size("feed_forward_length", "intermediate_size");
}

HfNames gpt_oss_hf_names() {
  using enum Layout::Outputs;
  constexpr std::string_view gate_up = "layers.{0}.mlp.experts.gate_up_proj";
  constexpr std::string_view gate_up_bias = "layers.{0}.mlp.experts.gate_up_proj_bias";
  return llama_hf_names().with({
      {"attn_sinks.weight", "layers.{0}.self_attn.sinks"},
      {"post_attention_norm", "layers.{0}.post_attention_layernorm"},
      {"ffn_gate_inp", "layers.{0}.mlp.router"},
      {"ffn_gate_exps.weight", gate_up, {.transposed = true, .outputs = Even}},
      {"ffn_up_exps.weight", gate_up, {.transposed = true, .outputs = Odd}},
      {"ffn_down_exps.weight", "layers.{0}.mlp.experts.down_proj", {.transposed = true}},
      {"ffn_gate_exps.bias", gate_up_bias, {.outputs = Even}},
      {"ffn_up_exps.bias", gate_up_bias, {.outputs = Odd}},
      {"ffn_down_exps.bias", "layers.{0}.mlp.experts.down_proj_bias"},
  });
}

}  // namespace

Family gpt_oss_family() {
  return {"gpt-oss", {"gpt_oss"}, gpt_oss_hf_names(), translate_gpt_oss, build_gpt_oss};
}

}  // namespace hearth
