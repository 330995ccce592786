#include "models/layers.h"

#include <cmath>

#include "base/error.h"

namespace hearth {
namespace {

constexpr int max_heads = 1024;
constexpr int max_hidden_width = 1 << 20;
constexpr int max_experts = 1 << 14;
constexpr int max_experts_used = 256;

std::vector<Linear> attention_inputs(ManifestBuilder& builder, const AttentionShape& shape,
                                     const Rope* rope) {
  const int width = builder.manifest.width;
  if (builder.has("attn_qkv.weight")) {
    return {Linear(builder, "attn_qkv", width, shape.query_width() + 2 * shape.kv_width())};
  }
  const Linear q(builder, "attn_q", width, shape.query_width());
  const Linear k(builder, "attn_k", width, shape.kv_width());
  const auto mark_permuted = [&](const Linear& linear, int heads) {
    for (const WeightId id : {linear.weight, linear.bias}) {
      if (id) builder.manifest.weights[id.index].permuted_heads = heads;
    }
  };
  if (rope != nullptr && rope->gguf_permutes()) {
    mark_permuted(q, shape.heads);
    mark_permuted(k, shape.kv.heads);
  }
  return {q, k, Linear(builder, "attn_v", width, shape.kv_width())};
}

}  // namespace

NormLayer NormLayer::rms(ManifestBuilder& builder, const std::string& name, int width) {
  NormLayer norm;
  norm.scale_ = builder.vector(name + ".weight", width);
  norm.epsilon_ = builder.number("attention.layer_norm_rms_epsilon");
  return norm;
}

NormLayer NormLayer::centred(ManifestBuilder& builder, const std::string& name, int width) {
  NormLayer norm;
  norm.scale_ = builder.vector(name + ".weight", width);
  norm.bias_ = builder.vector(name + ".bias", width);
  norm.epsilon_ = builder.number("attention.layer_norm_epsilon");
  norm.subtract_mean_ = true;
  return norm;
}

Linear::Linear(ManifestBuilder& builder, const std::string& name, int inputs, int outputs)
    : weight(builder.matrix(name + ".weight", inputs, outputs)),
      bias(builder.optional_vector(name + ".bias", outputs)) {}

void Linear::add(Pass& pass, const Rows& in) const {
  Project::Output output = into(pass, pass.x);
  output.accumulate = true;
  pass.run(Project{.in = in, .outputs = {output}});
}

AttentionShape::AttentionShape(const ManifestBuilder& builder)
    : heads(builder.size("attention.head_count", max_heads)),
      kv{builder.size("attention.head_count_kv", heads, heads),
         builder.size("attention.key_length", max_head_size, builder.manifest.width / heads)} {
  if (heads % kv.heads != 0) {
    builder.refuse(fmt::format("its {} heads cannot share {} K/V heads evenly", heads, kv.heads));
  }
  if (builder.size("attention.value_length", max_head_size, kv.head_size) != kv.head_size) {
    builder.refuse("keys and values of different sizes are not implemented");
  }
}

Attention::Attention(ManifestBuilder& builder, const AttentionShape& shape, const Rope* rope,
                     bool head_norms)
    : shape_(shape),
      rope_(rope),
      inputs_(attention_inputs(builder, shape, rope)),
      output_(builder, "attn_output", shape.query_width(), builder.manifest.width),
      q_norm_(head_norms ? NormLayer::rms(builder, "attn_q_norm", shape.kv.head_size)
                         : NormLayer()),
      k_norm_(head_norms ? NormLayer::rms(builder, "attn_k_norm", shape.kv.head_size)
                         : NormLayer()),
      cache_(builder.kv_slot(shape.kv, shape.heads, shape.window)),
      qkv_(builder.scratch("wide", shape.query_width() + 2 * shape.kv_width())),
      mixed_(builder.scratch("attention output", shape.query_width())) {}

void Attention::operator()(Pass& pass, const NormLayer& norm) const {
  const int kv_width = shape_.kv_width();
  const Rows qkv = pass.rows_of(qkv_, shape_.query_width() + 2 * kv_width);
  const Rows q = qkv.columns(0, shape_.query_width());
  const Rows k = qkv.columns(q.width, kv_width);
  const Rows v = qkv.columns(q.width + kv_width, kv_width);
  const Rows mixed = pass.rows_of(mixed_, q.width);

  pass.run(Project{pass.x, norm.on(pass),
                   inputs_.size() == 1
                       ? std::vector{inputs_[0].into(pass, qkv)}
                       : std::vector{inputs_[0].into(pass, q), inputs_[1].into(pass, k),
                                     inputs_[2].into(pass, v)}});
  pass.run(StoreKv{.q = q,
                   .k = k,
                   .v = v,
                   .q_norm = q_norm_.on(pass),
                   .k_norm = k_norm_.on(pass),
                   .angles = rope_ != nullptr ? rope_->angles(pass) : Rows{},
                   .pairs = rope_ != nullptr ? rope_->pairs() : RopePairs::Halves,
                   .cache = pass[cache_],
                   .paging = pass.paging(cache_)});
  const float scale = 1 / std::sqrt(static_cast<float>(shape_.kv.head_size));
  pass.run(Attend{q, pass[cache_], pass.paging(cache_), scale, mixed, shape_.window});
  output_.add(pass, mixed);
  pass.done_mixing();
}

FeedForward::FeedForward(ManifestBuilder& builder, Activation activation, bool gated)
    : activation_(activation),
      width_(builder.size("feed_forward_length", max_hidden_width)),
      gate_(gated ? builder.matrix("ffn_gate.weight", builder.manifest.width, width_) : WeightId{}),
      up_(builder, "ffn_up", builder.manifest.width, width_),
      down_(builder, "ffn_down", width_, builder.manifest.width),
      hidden_(builder.scratch("wide", width_)) {}

void FeedForward::operator()(Pass& pass, const NormLayer& norm) const {
  const Rows hidden = pass.rows_of(hidden_, width_);
  Project::Output up = up_.into(pass, hidden);
  up.gate = pass[gate_];
  up.activation = activation_;
  pass.run(Project{pass.x, norm.on(pass), {up}});
  down_.add(pass, hidden);
}

MixtureOfExperts::MixtureOfExperts(ManifestBuilder& builder)
    : renormalize_(
          builder.checkpoint.metadata.find_flag(builder.checkpoint.key("expert_weights_norm"))
              .value_or(true)) {
  const int experts = builder.manifest.experts = builder.size("expert_count", max_experts);
  const int used = builder.manifest.experts_used =
      builder.size("expert_used_count", std::min(experts, max_experts_used));
  const int width = builder.manifest.width;
  const int hidden = builder.size("expert_feed_forward_length", max_hidden_width);

  router_ = builder.weight("ffn_gate_inp.weight", Role::Router, {width, experts});
  const auto widening = [&](std::string_view name, int first_in_fused) {
    constexpr std::string_view fused = "ffn_gate_up_exps.weight";
    if (!builder.has(fused)) return builder.weight(name, Role::Experts, {width, hidden, experts});
    return builder.part_of(fused, {width, int64_t{2} * hidden, experts}, first_in_fused, name,
                           Role::Experts, hidden);
  };
  gate_ = widening("ffn_gate_exps.weight", 0);
  up_ = widening("ffn_up_exps.weight", hidden);
  down_ = builder.weight("ffn_down_exps.weight", Role::Experts, {hidden, width, experts});

  chosen_ = builder.scratch("chosen experts", used);
  weights_ = builder.scratch("expert weights", used);
  outputs_ = builder.scratch("wide", int64_t{used} * width);
}

void MixtureOfExperts::operator()(Pass& pass, const NormLayer& norm) const {
  const Routing routing{pass.manifest.experts_used, pass.array<int32_t>(chosen_),
                        pass.array(weights_)};
  const Rows outputs{pass.array(outputs_), pass.rows() * routing.used, pass.x.width};
  pass.run(Route{pass.x, norm.on(pass), pass[router_], renormalize_, routing});
  pass.run(Experts{.in = pass.x,
                   .norm = norm.on(pass),
                   .routing = routing,
                   .gate = pass[gate_],
                   .up = pass[up_],
                   .down = pass[down_],
                   .out = outputs});
  pass.run(Combine{outputs, routing, pass.x});
}

OutputHead::OutputHead(ManifestBuilder& builder, NormLayer norm, WeightId embedding)
    : norm_(norm), weight_(embedding) {
  Manifest& manifest = builder.manifest;
  if (builder.has("output.weight")) {
    weight_ = builder.matrix("output.weight", manifest.width, manifest.vocabulary);
  }
  manifest.weights[weight_.index].role = Role::Output;
}

void OutputHead::operator()(Pass& pass) const {
  pass.run(Project{pass.x, norm_.on(pass), {{pass[weight_], pass.logits}}});
}

}  // namespace hearth
