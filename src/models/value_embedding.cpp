#include "models/value_embedding.h"

#include <utility>

#include <fmt/core.h>

namespace hearth {

bool ValueEmbedding::is_in_layer(const ManifestBuilder& builder) {
  return builder.has("value_embd.weight") || builder.has("value_gate.weight");
}

ValueEmbedding::ValueEmbedding(ManifestBuilder& builder, KvShape shape)
    : heads_(shape.heads),
      width_(shape.heads * shape.head_size),
      gate_(builder.weight("value_gate.weight", Role::Router, {builder.manifest.width, heads_})),
      factors_(builder.derived("value embedding's factors", {1, 2})),
      embedded_(builder.lasting_scratch(fmt::format("value embedding {}", builder.layer), width_)),
      gates_(builder.scratch("value gates", heads_)) {
  const int layer = std::exchange(builder.layer, -1);  // a table lies with the token embedding
  table_ = builder.token_table(fmt::format("blk.{}.value_embd.weight", layer), width_);
  builder.layer = layer;
}

void ValueEmbedding::look_up(const Pass& pass) const {
  pass.run(Embed{pass[table_], pass.tokens, pass.rows_of(embedded_, width_)});
}

Project::Output ValueEmbedding::gates(const Pass& pass) const {
  return {pass[gate_], pass.rows_of(gates_, heads_)};
}

void ValueEmbedding::add_to(const Pass& pass, const Rows& values) const {
  pass.run(Blend{pass.rows_of(embedded_, width_), pass[factors_], values, gates(pass).out});
}

}  // namespace hearth
