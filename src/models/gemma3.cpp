#include <cmath>

#include "models/feed_forward.h"
#include "models/gemma.h"
#include "models/hf_config.h"

// Gemma 3. Five layers in six attend within a sliding window, and the sixth sees the whole text.
//   x += norm(attention(norm(x))), with a norm on each head of q and k
//   x += norm(GeGLU(norm(x)))

namespace hearth {
namespace {

/// llama.cpp's converter does not store the scale, so it follows from which model this is.
float gemma3_attention_scale(ManifestBuilder& builder) {
  constexpr int layers_of_27b = 62;
  const Manifest& manifest = builder.manifest;
  const int scalar = manifest.layers == layers_of_27b
                         ? manifest.width / builder.size("attention.head_count", manifest.width)
                         : head_size_of(builder);
  const auto usual = static_cast<float>(1 / std::sqrt(scalar));
  const float stated = builder.number("attention.scale", 0);
  if (stated == 0 || stated == usual) return usual;
  builder.manifest.ignored_by_llama_cpp.insert("query_pre_attn_scalar");
  return stated;
}

class Gemma3 final : public Gemma {
 public:
  explicit Gemma3(ManifestBuilder& builder)
      : Gemma(builder, Rope(builder, head_size_of(builder)),
              Rope::local(builder, head_size_of(builder))),
        layers_(builder.each_layer([&] { return make_layer(builder); })) {}

  void layer(int index, Pass& pass) const override {
    layers_[index].attention(pass);
    pass.done_mixing();
    layers_[index].mlp(pass);
  }

 private:
  struct Layer {
    Sandwich attention, mlp;
  };

  Layer make_layer(ManifestBuilder& builder) const {
    const int window = window_of(builder, global_interval);
    const Attention attention(builder, {.rope = rope_for(window),
                                        .window = window,
                                        .scale = gemma3_attention_scale(builder),
                                        .head_norms = true});
    const FeedForward mlp(builder, {.activation = Activation::GeluTanh});
    return {{builder, NormLayer::rms(builder, "attn_norm"), attention, "post_attention_norm"},
            {builder, NormLayer::rms(builder, "ffn_norm"), mlp, "post_ffw_norm"}};
  }

  std::vector<Layer> layers_;
};

void translate_gemma3(const HfConfig& config) {
  const Metadata& json = config.json;
  config.require_flag("use_bidirectional_attention", false);
  translate_gemma(config, json.find_integer("head_dim", 1, max_head_size).value_or(256));
  config.copy_size("attention.head_count_kv", "num_key_value_heads", 4);
  config.copy_size("feed_forward_length", "intermediate_size");
  config.set_number(
      "attention.scale",
      1 / std::sqrt(json.find_number("query_pre_attn_scalar", 1e-6, 1e12).value_or(256)));
  config.set_pattern(
      window_pattern, window_pattern,
      config.layers_of_type("sliding_attention", "sliding_window_pattern", Gemma::global_interval));
}

}  // namespace

Family gemma3_family() {
  return {"gemma3",
          {"gemma3", "gemma3_text"},
          gemma_hf_names().with_norms_less_one(),
          translate_gemma3,
          [](ManifestBuilder& builder) -> std::unique_ptr<Architecture> {
            return std::make_unique<Gemma3>(builder);
          }};
}

}  // namespace hearth
