#include "models/draft_head.h"

namespace hearth {

NextTokenHead::NextTokenHead(ManifestBuilder& builder, DraftLayer layer, const Rope& rope,
                             WeightId embedding, const OutputHead& output)
    : layer_(std::move(layer)),
      rope_(rope),
      token_norm_(NormLayer::rms(builder, "nextn.enorm")),
      state_norm_(NormLayer::rms(builder, "nextn.hnorm")),
      model_norm_(output.norm()),
      last_norm_(builder.has("nextn.shared_head_norm.weight")
                     ? NormLayer::rms(builder, "nextn.shared_head_norm")
                     : model_norm_) {
  Manifest& manifest = builder.manifest;
  const int width = manifest.width;
  const auto own_or = [&](std::string_view name, Role role, WeightId shared) {
    return builder.has(name) ? builder.weight(name, role, {width, manifest.vocabulary}) : shared;
  };
  embedding_ = own_or("nextn.embed_tokens.weight", Role::Lookup, embedding);
  manifest.weights[embedding_.index].embeds_drafts = true;
  join_ = builder.matrix("nextn.eh_proj.weight", 2 * width, width);
  output_ = own_or("nextn.shared_head_head.weight", Role::Output, output.weight());
  joined_ = builder.scratch("wide", int64_t{2} * width);
  manifest.draft = {builder.hidden_slot(width),
                    builder.scratch("draft states", int64_t{2} * width)};
}

void NextTokenHead::hidden_states(const Pass& pass, const Rows& out) const {
  pass.run(Normalize{pass.x, model_norm_.on(pass), out});
}

void NextTokenHead::join(const Pass& pass, const Rows& states_before) const {
  const int width = pass.x.width;
  const Rows joined = pass.rows_of(joined_, 2 * width);
  pass.run(Embed{pass[embedding_], pass.tokens, pass.x});
  pass.run(Normalize{pass.x, token_norm_.on(pass), joined.columns(0, width)});
  pass.run(Normalize{states_before, state_norm_.on(pass), joined.columns(width, width)});
  pass.run(Project{.in = joined, .outputs = {{pass[join_], pass.x}}});
}

void NextTokenHead::remember(Pass& pass, const Rows& states_before) const {
  join(pass, states_before);
  layer_.attention.store(pass, layer_.attention_norm.on(pass));
}

void NextTokenHead::predict(Pass& pass, const Rows& states_before) const {
  rope_.compute_angles(pass);
  join(pass, states_before);
  layer_.attention(pass, layer_.attention_norm.on(pass), Target::residual(pass));
  layer_.mlp(pass, layer_.mlp_norm.on(pass), Target::residual(pass));
  pass.run(Normalize{pass.x, last_norm_.on(pass), states_before});
  pass.run(Project{.in = states_before, .outputs = {{pass[output_], pass.logits}}});
}

}  // namespace hearth
