#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/strings.h"
#include "models/feed_forward.h"
#include "models/gemma.h"
#include "models/hf_config.h"
#include "models/per_layer_inputs.h"

// Gemma 4. As in Gemma 3, most layers slide. The global ones have larger heads, of which only the
// fastest pairs turn, and may use their keys as values. The last layers may read earlier caches.
//   x += norm(attention(norm(x))), with norms on q, k and v, and a scale of 1
//   x += norm(GeGLU(norm(x))), in the 26B with experts beside it
//   x += norm(proj(gelu(gate x) * u)), in the small models, where u is this layer's own input
//   x *= a learned number

namespace hearth {
namespace {

/// norm(GeGLU(norm(x))) + norm(experts(norm(x))).
class DenseAndExperts {
 public:
  explicit DenseAndExperts(ManifestBuilder& builder)
      : dense_(builder, {.activation = Activation::GeluTanh}),
        experts_(builder, {.activation = Activation::GeluTanh, .scaled = true}),
        after_dense_(NormLayer::rms(builder, "post_ffw_norm_1")),
        before_experts_(NormLayer::rms(builder, "pre_ffw_norm_2")),
        after_experts_(NormLayer::rms(builder, "post_ffw_norm_2")),
        part_(builder.scratch("dense or routed part", builder.manifest.width)) {}

  void operator()(const Pass& pass, const Norm& norm, const Target& target) const {
    const Rows part = pass.rows_of(part_, pass.x.width);
    dense_(pass, norm, {part});
    pass.run(Normalize{part, after_dense_.on(pass), target.rows, target.accumulate});
    experts_(pass, before_experts_.on(pass), {part});
    pass.run(Normalize{part, after_experts_.on(pass), target.rows, true});
  }

 private:
  FeedForward dense_;
  MixtureOfExperts experts_;
  NormLayer after_dense_, before_experts_, after_experts_;
  ScratchId part_;
};

bool layer_slides(const Settings& settings) {
  return settings.layer_is(window_pattern, window_pattern, Gemma::global_interval);
}

/// llama.cpp's converter has no key for this, and only leaves the tensors out.
bool global_keys_are_values(ManifestBuilder& builder) {
  const std::vector<bool> has_values =
      builder.each_layer([&] { return !layer_slides(builder) && builder.has("attn_v.weight"); });
  return builder.flag("attention.k_eq_v", std::ranges::count(has_values, true) == 0);
}

class Gemma4 final : public Gemma {
 public:
  explicit Gemma4(ManifestBuilder& builder)
      : Gemma(builder, Rope(builder, head_size_of(builder), {.needs_divisors = true}),
              Rope::local(builder, head_size_of(builder, "_swa"))),
        window_(builder.size("attention.sliding_window", INT32_MAX)),
        keys_as_values_(global_keys_are_values(builder)) {
    constexpr int max_input_size = 1 << 12;
    builder.require({window_pattern});
    builder.allow_only("attention.scale", {0, 1});
    if (const int size = builder.size_or_zero("embedding_length_per_layer_input", max_input_size))
      inputs_.emplace(builder, size);
    Caches caches;
    layers_ = builder.each_layer([&] { return make_layer(builder, caches); });
  }

  void embed(Pass& pass) const override {
    Gemma::embed(pass);
    if (inputs_) inputs_->compute(pass);
  }

  void layer(int index, Pass& pass) const override {
    const Layer& layer = layers_[index];
    layer.attention(pass);
    if (layer.own_input) {
      layer.mlp(pass);
      (*layer.own_input)(pass, layer.gain);
      pass.done_mixing();  // only now, because u has every row
    } else {
      pass.done_mixing();
      layer.mlp(pass, layer.gain);
    }
  }

 private:
  struct Layer {
    Sandwich attention, mlp;
    std::optional<Sandwich> own_input;
    WeightId gain;
  };

  /// The latest of each kind.
  struct Caches {
    SlotId sliding, global;
  };

  Attention make_attention(ManifestBuilder& builder, Caches& caches) const {
    const int layers = builder.manifest.layers;
    const bool slides = layer_slides(builder);
    const int window = slides ? window_ : 0;
    const bool borrows =
        builder.layer >= layers - builder.size_or_zero("attention.shared_kv_layers", layers);
    SlotId& cache = slides ? caches.sliding : caches.global;
    if (borrows && !cache)
      builder.refuse(
          fmt::format("layer {} has no earlier keys and values to share", builder.layer));

    Attention attention(builder, {.rope = rope_for(window),
                                  .window = window,
                                  .head_size = head_size_of(builder, slides ? "_swa" : ""),
                                  .scale = 1,
                                  .head_norms = true,
                                  .value_norm = true,
                                  .keys_as_values = !slides && keys_as_values_,
                                  .borrowed_cache = borrows ? cache : SlotId{}});
    cache = attention.cache();
    return attention;
  }

  Layer make_layer(ManifestBuilder& builder, Caches& caches) const {
    const Attention attention = make_attention(builder, caches);
    const Block mlp = builder.size_or_zero("expert_count", INT32_MAX) > 0
                          ? Block(DenseAndExperts(builder))
                          : Block(FeedForward(builder, {.activation = Activation::GeluTanh}));
    Layer layer{{builder, NormLayer::rms(builder, "attn_norm"), attention, "post_attention_norm"},
                {builder, NormLayer::rms(builder, "ffn_norm"), mlp, "post_ffw_norm"}};
    if (inputs_)
      layer.own_input.emplace(builder, NormLayer(), inputs_->reader(builder), "post_norm");
    layer.gain = builder.optional_vector("layer_output_scale.weight", 1);
    return layer;
  }

  int window_;
  bool keys_as_values_;  // in the global layers
  std::optional<PerLayerInputs> inputs_;
  std::vector<Layer> layers_;
};

struct Gemma4Heads {
  int64_t sliding_size, global_size;
  std::vector<int64_t> kv_heads;  // of each layer
};

/// Newer folders list each layer's departures in per_layer_config. Older ones have global_ keys.
Gemma4Heads gemma4_heads(const HfConfig& config, const std::vector<int64_t>& slides) {
  constexpr std::string_view prefix = "per_layer_config.";
  const Metadata& json = config.json;
  const int64_t size = json.integer("head_dim", 1, max_head_size);
  const int64_t usual = json.integer("num_key_value_heads", 1, INT32_MAX);
  Gemma4Heads heads{size, size, std::vector(slides.size(), usual)};
  if (!json.has_prefix(prefix)) {
    heads.global_size = json.find_integer("global_head_dim", 1, max_head_size).value_or(512);
    if (!json.find_flag("attention_k_eq_v").value_or(false)) return heads;
    const auto global = json.find_integer("num_global_key_value_heads", 1, INT32_MAX);
    for (size_t i = 0; i < slides.size(); ++i) {
      if (slides[i] == 0) heads.kv_heads[i] = global.value_or(usual);
    }
  }
  for (const auto& [key, value] : json.entries()) {
    if (!key.starts_with(prefix)) continue;
    size_t layer = slides.size();
    const std::string_view field =
        std::from_chars(key.data() + prefix.size(), key.data() + key.size(), layer).ptr;
    if (layer < slides.size() && field == ".head_dim") {
      (slides[layer] == 1 ? heads.sliding_size : heads.global_size) =
          json.integer(key, 1, max_head_size);
    } else if (layer < slides.size() && field == ".num_key_value_heads") {
      heads.kv_heads[layer] = json.integer(key, 1, INT32_MAX);
    } else {
      config.refuse(printable(key));
    }
  }
  return heads;
}

void translate_gemma4_attention(const HfConfig& config) {
  constexpr std::string_view rope_type = "rope_parameters.full_attention.rope_type";
  config.require_one_of(rope_type, {"proportional"});
  if (!config.json.contains(rope_type)) config.refuse(fmt::format("no {}", rope_type));
  config.require_one_of("use_bidirectional_attention", {"vision"});
  std::vector<int64_t> slides =
      config.layers_of_type("sliding_attention", "", Gemma::global_interval);
  slides.back() = 0;  // as transformers insists
  const Gemma4Heads heads = gemma4_heads(config, slides);
  translate_gemma(config, heads.global_size);
  config.set_array(window_pattern, slides, Metadata::Type::Bool);
  config.set_array("attention.head_count_kv", heads.kv_heads);
  for (const char* setting :
       {"attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa"}) {
    config.set_size(setting, heads.sliding_size);
  }
  config.copy_flag("attention.k_eq_v", "attention_k_eq_v", false);
}

void translate_gemma4(const HfConfig& config) {
  const Metadata& json = config.json;
  translate_gemma4_attention(config);
  const int64_t layers = json.integer("num_hidden_layers", 1, Manifest::max_layers);
  const int64_t sharing = json.find_integer("num_kv_shared_layers", 0, layers).value_or(0);
  config.set_size("attention.shared_kv_layers", sharing);
  config.set_size("embedding_length_per_layer_input",
                  json.find_integer("hidden_size_per_layer_input", 0, INT32_MAX).value_or(0));

  const int64_t width = json.integer("intermediate_size", 1, INT32_MAX / 2);
  std::vector<int64_t> widths(layers - sharing, width);
  widths.resize(layers, json.find_flag("use_double_wide_mlp").value_or(false) ? 2 * width : width);
  config.set_array("feed_forward_length", widths);
  if (!json.find_flag("enable_moe_block").value_or(false)) return;
  config.copy_size("expert_count", "num_experts");
  config.copy_size("expert_used_count", "top_k_experts");
  config.copy_size("expert_feed_forward_length", json.contains("expert_intermediate_size")
                                                     ? "expert_intermediate_size"
                                                     : "moe_intermediate_size");
}

}  // namespace

Family gemma4_family() {
  return {"gemma4",
          {"gemma4", "gemma4_text", "gemma4_unified", "gemma4_unified_text"},
          gemma_hf_names().with({
              {"per_layer_token_embd", "embed_tokens_per_layer"},
              {"per_layer_model_proj", "per_layer_model_projection"},
              {"per_layer_proj_norm", "per_layer_projection_norm"},
              {"inp_gate", "layers.{0}.per_layer_input_gate"},
              {"proj", "layers.{0}.per_layer_projection"},
              {"post_norm", "layers.{0}.post_per_layer_input_norm"},
              {"layer_output_scale.weight", "layers.{0}.layer_scalar"},
              {"post_ffw_norm_1", "layers.{0}.post_feedforward_layernorm_1"},
              {"pre_ffw_norm_2", "layers.{0}.pre_feedforward_layernorm_2"},
              {"post_ffw_norm_2", "layers.{0}.post_feedforward_layernorm_2"},
              {"ffn_gate_inp.weight", "layers.{0}.router.proj.weight"},
              {"ffn_gate_inp.scale", "layers.{0}.router.scale"},
              {"ffn_down_exps.scale", "layers.{0}.router.per_expert_scale"},
              {"ffn_gate_up_exps.weight", "layers.{0}.experts.gate_up_proj"},
              {"ffn_down_exps.weight", "layers.{0}.experts.down_proj"},
          }),
          translate_gemma4,
          [](ManifestBuilder& builder) -> std::unique_ptr<Architecture> {
            return std::make_unique<Gemma4>(builder);
          }};
}

}  // namespace hearth
