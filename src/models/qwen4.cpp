#include "models/delta_net.h"
#include "models/draft_head.h"
#include "models/family.h"
#include "models/feed_forward.h"
#include "models/hf_config.h"
#include "models/hyper_connection.h"
#include "models/ngram_embedding.h"

// Qwen3.8-Flash-Next: the mixture of Qwen3.5 with several residual streams, which all start as the
// embedding. Hyper-connections stand where it has norms, its attention is sparse, and its DeltaNet
// has a sigmoid for a gate.
//   streams += n-grams, in one early layer
//   streams += DeltaNet(merged streams) or sparse attention(merged streams)
//   streams += experts(merged streams)

namespace hearth {
namespace {

struct StreamLayer {
  StreamLayer(ManifestBuilder& builder, Block token_mixer)
      : to_mixer(builder, "hc_attn"),
        mixer(std::move(token_mixer)),
        to_experts(builder, "hc_ffn"),
        experts(MixtureOfExperts(builder, {.shared = MixtureStyle::Shared::Gated})) {
    if (NgramEmbedding::is_in_layer(builder)) ngrams.emplace(builder);
  }

  void operator()(Pass& pass) const {
    if (ngrams) (*ngrams)(pass);
    to_mixer.around(pass, mixer);
    pass.done_mixing();
    to_experts.around(pass, experts);
  }

  std::optional<NgramEmbedding> ngrams;
  HyperConnection to_mixer;
  Block mixer;
  HyperConnection to_experts;
  Block experts;
};

Attention sparse_attention(ManifestBuilder& builder, const Rope& rope) {
  return {builder, {.rope = rope, .head_norms = true, .gated = true, .sparse = true}};
}

/// A hidden state is all the streams, as they are before they are merged for the logits.
///   each stream = join [norm(embed(token)), norm(that stream of the state before)]
///   state = layer(streams)
class StreamDraftHead final : public DraftHead {
 public:
  StreamDraftHead(ManifestBuilder& builder, const Rope& rope, WeightId embedding, WeightId output)
      : rope_(rope),
        embedding_(draft_embedding(builder, embedding)),
        output_(draft_output(builder, output)),
        join_(builder.joined("nextn.eh_proj.weight", "nextn.e_proj.weight", "nextn.h_proj.weight",
                             {int64_t{2} * builder.manifest.width, builder.manifest.width})),
        token_norm_(NormLayer::rms(builder, "nextn.enorm")),
        state_norm_(NormLayer::of_streams(builder, "nextn.hnorm")),
        attention_(sparse_attention(builder, rope)),
        layer_(builder, attention_),
        to_output_(builder, "nextn.hc_head", HyperConnection::Way::There),
        joined_(builder.scratch("wide", int64_t{2} * builder.manifest.width)) {
    builder.keep_hidden_states();
  }

  void hidden_states(const Pass& pass, const Rows& out) const override {
    pass.run(Normalize{.in = pass.x, .out = out});
  }

  void remember(Pass& pass, const Rows& states_before) const override {
    join(pass, states_before);
    attention_.store(layer_.to_mixer.merge(pass), Norm{});
  }

  void predict(Pass& pass, const Rows& states_before) const override {
    rope_.compute_angles(pass);
    join(pass, states_before);
    layer_(pass);
    hidden_states(pass, states_before);
    pass.run(Project{.in = to_output_.merge(pass).x, .outputs = {{pass[output_], pass.logits}}});
  }

 private:
  void join(const Pass& pass, const Rows& states_before) const {
    const int width = pass.manifest.width;
    const auto [count, input] = pass.manifest.streams;
    const Rows embedded = pass.rows_of(input, width), joined = pass.rows_of(joined_, 2 * width);
    pass.embed(embedding_, embedded);
    pass.run(Normalize{embedded, token_norm_.on(pass), joined.columns(0, width)});
    pass.run(Normalize{
        .in = states_before, .norm = state_norm_.on(pass), .out = pass.x, .parts = count});
    for (int first = 0; first < pass.x.width; first += width) {
      const Rows stream = pass.x.columns(first, width);
      pass.run(Normalize{.in = stream, .out = joined.columns(width, width)});
      pass.run(Project{.in = joined, .outputs = {{pass[join_], stream}}});
    }
  }

  Rope rope_;
  WeightId embedding_, output_, join_;
  NormLayer token_norm_, state_norm_;
  Attention attention_;
  StreamLayer layer_;
  HyperConnection to_output_;
  ScratchId joined_;
};

class Qwen4 final : public Architecture {
 public:
  explicit Qwen4(ManifestBuilder& builder)
      : embedding_(builder.embedding()),
        rope_(builder, head_size_of(builder), {.sections = true}),
        to_head_(builder, "output_hc", HyperConnection::Way::There),
        head_(builder, NormLayer(), embedding_),
        layers_(builder.each_layer([&] {
          const bool recurrent =
              builder.layer_is("attention.recurrent_layers", "full_attention_interval", 4);
          return StreamLayer(builder, recurrent
                                          ? Block(GatedDeltaNet(builder, /*sigmoid_gate=*/true))
                                          : Block(sparse_attention(builder, rope_)));
        })) {
    if (!builder.includes_draft_head) return;
    draft_head_ = builder.in_draft_block([&] {
      return std::make_unique<StreamDraftHead>(builder, rope_, embedding_, head_.weight());
    });
  }

  void embed(Pass& pass) const override {
    embed_into_streams(pass, embedding_);
    rope_.compute_angles(pass);
  }

  void layer(int index, Pass& pass) const override { layers_[index](pass); }
  void head(Pass& pass) const override { head_(to_head_.merge(pass)); }
  const DraftHead* draft_head() const override { return draft_head_.get(); }

 private:
  WeightId embedding_;
  Rope rope_;
  HyperConnection to_head_;
  OutputHead head_;
  std::vector<StreamLayer> layers_;
  std::unique_ptr<DraftHead> draft_head_;
};

std::unique_ptr<Architecture> build_qwen4(ManifestBuilder& builder) {
  builder.require({"rope.freq_base", "rope.dimension_count"});
  declare_streams(builder);
  return std::make_unique<Qwen4>(builder);
}

void translate_qwen4(const HfConfig& config) {
  // A GGUF has no key for the gate.
  if (config.json.find_string("output_gate_type") != "sigmoid")
    config.refuse("an output_gate_type other than \"sigmoid\"");
  Metadata like_qwen35 = config.json;
  like_qwen35.erase("output_gate_type");
  if (like_qwen35.contains("layer_types")) {
    std::vector<std::string> types = like_qwen35.strings("layer_types");
    for (std::string& type : types) {
      if (type == "indexed_attention" || type == "qwen_sparse_attention") type = "full_attention";
    }
    like_qwen35.set("layer_types", {Metadata::Type::String, true, std::move(types)});
  }
  const HfConfig shared(like_qwen35, config.checkpoint);
  qwen35_moe_family().translate(shared);

  config.copy_size("hyper_connection.count", "hc_count", 4);
  config.copy_size("hyper_connection.low_rank", "hc_lowrank", 320);
  translate_indexer(config,
                    shared.layers_of_type("linear_attention", "full_attention_interval", 4));
  translate_ngram_embedding(config);
}

HfNames qwen4_hf_names() {
  constexpr Layout less_one{Layout::Values::LessOne};
  return qwen35_moe_family().hf_names.with({
      {"hc_attn_norm", "layers.{0}.attn_hyper_connection.hc_norm", less_one},
      {"hc_attn_down", "layers.{0}.attn_hyper_connection.input_mix_weight_down"},
      {"hc_attn_up", "layers.{0}.attn_hyper_connection.input_mix_weight_up"},
      {"hc_attn_inject", "layers.{0}.attn_hyper_connection.block_inject_weight"},
      {"hc_ffn_norm", "layers.{0}.mlp_hyper_connection.hc_norm", less_one},
      {"hc_ffn_down", "layers.{0}.mlp_hyper_connection.input_mix_weight_down"},
      {"hc_ffn_up", "layers.{0}.mlp_hyper_connection.input_mix_weight_up"},
      {"hc_ffn_inject", "layers.{0}.mlp_hyper_connection.block_inject_weight"},
      {"output_hc_norm", "hyper_connection_mixer.hc_norm", less_one},
      {"output_hc_down", "hyper_connection_mixer.input_mix_weight_down"},
      {"output_hc_up", "hyper_connection_mixer.input_mix_weight_up"},
      {"indexer.qk_proj", "layers.{0}.self_attn.indexer.index_qk_proj"},
      {"indexer.q_norm", "layers.{0}.self_attn.indexer.q_layernorm", less_one},
      {"indexer.k_norm", "layers.{0}.self_attn.indexer.k_layernorm", less_one},
      {"per_layer_token_embd", "layers.{0}.ple.ple_embedding.ngram_embedding.shard_{1}"},
      {"per_layer_token_embd", "layers.{0}.ple.ple_embedding.ngram_embedding"},
      {"ple_key", "layers.{0}.ple.key_proj"},
      {"ple_value", "layers.{0}.ple.value_proj"},
      {"ple_norm_key", "layers.{0}.ple.norm_key", less_one},
      {"ple_norm_query", "layers.{0}.ple.norm_query", less_one},
      {"ple_norm_conv", "layers.{0}.ple.norm_conv", less_one},
      {"ple_conv1d", "layers.{0}.ple.conv1d"},
      {"nextn.e_proj", "fc_embedding"},
      {"nextn.h_proj", "fc_hidden"},
      {"nextn.hc_head_norm", "hyper_connection_mixer.hc_norm", less_one},
      {"nextn.hc_head_down", "hyper_connection_mixer.input_mix_weight_down"},
      {"nextn.hc_head_up", "hyper_connection_mixer.input_mix_weight_up"},
  });
}

}  // namespace

Family qwen4_family() {
  return {.name = "qwen4exp",
          .hf_model_types = {"qwen4_exp", "qwen4_exp_text"},
          .hf_names = qwen4_hf_names(),
          .translate = translate_qwen4,
          .build = build_qwen4};
}

}  // namespace hearth
