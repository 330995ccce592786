#include "train/run/interchange.h"

#include <algorithm>

namespace hearth::train {

TrainedModel named_weights(const Model& model, std::span<const float> weights) {
  TrainedModel named{model.shape};
  for (const auto& [name, place, start, rule] : model.parameters.entries()) {
    const auto own = weights.subspan(place.offset, place.size());
    named.weights.push_back({name, place.rows, place.columns, {own.begin(), own.end()}});
  }
  return named;
}

void adopt_shape(Settings& settings, const ModelShape& shape) {
  if (shape.heads * shape.head_size != shape.width) {
    fail(
        "{} has {} heads of {} in a width of {}; Hearth trains only models whose heads fill their "
        "width",
        settings.text("init.from"), shape.heads, shape.head_size, shape.width);
  }
  const auto set = [&](const char* key, auto value) {
    settings.set(key, fmt::format("{}", value));
  };
  set("model.depth", shape.layers);
  set("model.width", shape.width);
  set("model.hidden", shape.hidden);
  set("model.head_size", shape.head_size);
  set("model.kv_heads", shape.kv_heads);
  set("model.rope_base", shape.rope_base);
  set("model.norm_epsilon", shape.epsilon);
  set("model.residual_scale", shape.residual_scale);
  set("model.tied_head", shape.tied_head);
  set("data.vocabulary", shape.vocabulary);
}

std::vector<float> flat_weights(const Model& model, const TrainedModel& imported) {
  if (imported.weights.size() != model.parameters.entries().size()) {
    fail("the imported model has {} matrices, and this one has {}", imported.weights.size(),
         model.parameters.entries().size());
  }
  std::vector<float> weights(model.parameters.all().size());
  for (const auto& [name, place, start, rule] : model.parameters.entries()) {
    const auto found = std::ranges::find(imported.weights, name, &NamedMatrix::name);
    if (found == imported.weights.end() || found->rows != place.rows ||
        found->columns != place.columns)
      fail("the imported model has no {} of {} by {}", name, place.rows, place.columns);
    std::ranges::copy(found->values, weights.begin() + place.offset);
  }
  return weights;
}

std::string describe_parameters(const Model& model) {
  std::string lines;
  for (const auto& [name, place, start, rule] : model.parameters.entries())
    lines += fmt::format("{} {} {} {}\n", name, place.rows, place.columns,
                         rule.kind == Rule::Kind::Muon ? "muon" : "adamw");
  return lines;
}

}  // namespace hearth::train
