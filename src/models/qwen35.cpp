#include "models/attention.h"
#include "models/decoder.h"
#include "models/delta_net.h"
#include "models/feed_forward.h"
#include "models/hf_config.h"
#include "models/llama.h"
#include "models/qwen.h"

// Qwen3.5 and 3.6. Three layers in four mix tokens with a Gated DeltaNet, whose state has a fixed
// size. The fourth has attention, with a gate on its output and rotary positions on part of a head.
//   x += DeltaNet(norm(x)) or attention(norm(x))
//   x += SwiGLU(norm(x)), or routed experts and a shared one
// One more layer with attention may follow, as a draft head.

namespace hearth {
namespace {

constexpr int attention_interval = 4;
constexpr std::string_view recurrent_layers = "attention.recurrent_layers";

std::unique_ptr<Architecture> build_qwen35(ManifestBuilder& builder, bool experts) {
  builder.require({"rope.freq_base", "rope.dimension_count"});
  const Rope rope(builder, head_size_of(builder), {.sections = true});
  const AttentionStyle style{.rope = rope, .head_norms = true, .gated = true};
  const auto make_mlp = [&] {
    return experts ? Block(MixtureOfExperts(builder, {.shared = MixtureStyle::Shared::Gated}))
                   : Block(FeedForward(builder));
  };
  const auto make_layer = [&]() -> PreNormLayer {
    const bool recurrent =
        builder.layer_is(recurrent_layers, "full_attention_interval", attention_interval);
    return {NormLayer::rms(builder, "attn_norm"),
            recurrent ? Block(GatedDeltaNet(builder)) : Block(Attention(builder, style)),
            NormLayer::rms(builder, "post_attention_norm"), make_mlp()};
  };
  return build_decoder(builder, rope, make_layer, [&]() -> DraftLayer {
    return {NormLayer::rms(builder, "attn_norm"), Attention(builder, style),
            NormLayer::rms(builder, "post_attention_norm"), make_mlp()};
  });
}

void translate_rope_sections(const HfConfig& config) {
  std::vector<int64_t> sections = {11, 11, 10};
  for (const char* key : {"rope_parameters.mrope_section", "rope_scaling.mrope_section"}) {
    if (config.json.contains(key)) sections = config.json.integers(key);
  }
  sections.resize(4);
  config.set_array("rope.dimension_sections", sections);
}

void translate_hybrid(const HfConfig& config) {
  config.require_flag("attention_bias", false);
  config.require_flag("attn_output_gate", true);
  config.require_one_of("output_gate_type", {"silu", "swish"});
  config.require_number("linear_conv_kernel_dim", DeltaShape::taps);
  translate_llama(config, {.head_size = 256, .rope = {.rotated_part = 0.25}});
  translate_rope_sections(config);
  config.set_pattern(
      recurrent_layers, "full_attention_interval",
      config.layers_of_type("linear_attention", "full_attention_interval", attention_interval));

  config.set_size("ssm.conv_kernel", DeltaShape::taps);
  config.copy_size("ssm.group_count", "linear_num_key_heads");
  config.set_size("ssm.state_size",
                  config.json.integer("linear_key_head_dim", 1, DeltaShape::max_size));
  config.set_size("ssm.inner_size",
                  config.copy_size("ssm.time_step_rank", "linear_num_value_heads") *
                      config.json.integer("linear_value_head_dim", 1, DeltaShape::max_size));
}

void translate_dense_hybrid(const HfConfig& config) {
  translate_hybrid(config);
  config.copy_size("feed_forward_length", "intermediate_size");
}

void translate_hybrid_mixture(const HfConfig& config) {
  config.require_flag("norm_topk_prob", true);
  translate_hybrid(config);
  translate_qwen_experts(config);
  config.copy_size("expert_shared_feed_forward_length", "shared_expert_intermediate_size");
}

HfNames hybrid_hf_names() {
  const HfNames layers = qwen_expert_hf_names().with({
      {"post_attention_norm", "layers.{0}.post_attention_layernorm"},
      {"ffn_gate_inp_shexp", "layers.{0}.mlp.shared_expert_gate"},
      {"ffn_gate_shexp", "layers.{0}.mlp.shared_expert.gate_proj"},
      {"ffn_up_shexp", "layers.{0}.mlp.shared_expert.up_proj"},
      {"ffn_down_shexp", "layers.{0}.mlp.shared_expert.down_proj"},
  });
  return layers.with_norms_less_one().with({
      {"attn_qkv", "layers.{0}.linear_attn.in_proj_qkv"},
      {"attn_gate", "layers.{0}.linear_attn.in_proj_z"},
      {"ssm_alpha", "layers.{0}.linear_attn.in_proj_a"},
      {"ssm_beta", "layers.{0}.linear_attn.in_proj_b"},
      {"ssm_conv1d", "layers.{0}.linear_attn.conv1d"},
      {"ssm_a", "layers.{0}.linear_attn.A_log", {Layout::Values::LogOfNegative}},
      {"ssm_dt.bias", "layers.{0}.linear_attn.dt_bias"},
      {"ssm_norm", "layers.{0}.linear_attn.norm"},  // the one norm that is stored as it is
      {"ssm_out", "layers.{0}.linear_attn.out_proj"},
      // The draft head's names are under "mtp.", and so are those of its one layer.
      {"nextn.eh_proj", "fc"},
      {"nextn.enorm", "pre_fc_norm_embedding", {Layout::Values::LessOne}},
      {"nextn.hnorm", "pre_fc_norm_hidden", {Layout::Values::LessOne}},
      {"nextn.shared_head_norm", "norm", {Layout::Values::LessOne}},
  });
}

}  // namespace

Family qwen35_family() {
  return {.name = "qwen35",
          .hf_model_types = {"qwen3_5", "qwen3_5_text"},
          .hf_names = hybrid_hf_names(),
          .translate = translate_dense_hybrid,
          .build = [](ManifestBuilder& builder) { return build_qwen35(builder, false); }};
}

Family qwen35_moe_family() {
  return {.name = "qwen35moe",
          .hf_model_types = {"qwen3_5_moe", "qwen3_5_moe_text"},
          .hf_names = hybrid_hf_names(),
          .translate = translate_hybrid_mixture,
          .build = [](ManifestBuilder& builder) { return build_qwen35(builder, true); }};
}

}  // namespace hearth
