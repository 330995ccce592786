#include "train/exchange/inventory.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace hearth::train {

NamedMatrix describe_weight(const ModelShape& shape, std::string_view kind, int layer) {
  const int queries = shape.heads * shape.head_size;
  const int keys = shape.kv_heads * shape.head_size;
  const std::map<std::string_view, std::pair<int, int>> sizes{
      {"token_embd", {shape.vocabulary, shape.width}},
      {"output", {shape.vocabulary, shape.width}},
      {"output_norm", {1, shape.width}},
      {"residual_lambdas", {1, shape.layers}},
      {"x0_lambdas", {1, shape.layers}},
      {"attn_norm", {1, shape.width}},
      {"attn_q", {queries, shape.width}},
      {"attn_k", {keys, shape.width}},
      {"attn_v", {keys, shape.width}},
      {"attn_output", {shape.width, queries}},
      {"value_embd", {shape.vocabulary, keys}},
      {"value_gate", {shape.kv_heads, shape.width}},
      {"ffn_norm", {1, shape.width}},
      {"ffn_gate", {shape.hidden, shape.width}},
      {"ffn_up", {shape.hidden, shape.width}},
      {"ffn_down", {shape.width, shape.hidden}}};
  const auto [rows, columns] = sizes.at(kind);
  return {layer < 0 ? fmt::format("{}.weight", kind) : fmt::format("blk.{}.{}.weight", layer, kind),
          rows, columns};
}

Inventory::Inventory(const fs::path& target, const TrainedModel& model)
    : target_(target.string()), architecture_(model.shape.architecture) {
  const ModelShape& shape = model.shape;
  if (!shape.windows.empty() && std::ssize(shape.windows) != shape.layers)
    refuse_as_edited(
        fmt::format("it has {} windows for {} layers", shape.windows.size(), shape.layers));
  for (const NamedMatrix& weight : model.weights) {
    if (!left_.emplace(weight.name, &weight).second)
      refuse_as_edited(fmt::format("it has the weight {} twice", weight.name));
  }
}

const NamedMatrix* Inventory::find(std::string_view name) const {
  const auto found = left_.find(name);
  return found == left_.end() ? nullptr : found->second;
}

const NamedMatrix& Inventory::take(const NamedMatrix& described) {
  const auto& [name, rows, columns, no_values] = described;
  const NamedMatrix* weight = find(name);
  if (weight == nullptr) refuse_as_edited(fmt::format("the weight {} is missing", name));
  if (weight->rows != rows || weight->columns != columns ||
      std::ssize(weight->values) != int64_t{rows} * columns) {
    refuse_as_edited(fmt::format("the weight {} is [{}, {}] with {} values, and should be [{}, {}]",
                                 name, weight->rows, weight->columns, weight->values.size(), rows,
                                 columns));
  }
  if (!std::ranges::all_of(weight->values, [](float value) { return std::isfinite(value); }))
    refuse(fmt::format("the weight {} holds NaN or infinity; use an earlier checkpoint", name));
  left_.erase(name);
  return *weight;
}

void Inventory::check_all_taken() const {
  if (!left_.empty()) refuse_as_edited(fmt::format("the weight {} is extra", left_.begin()->first));
}

void Inventory::refuse(std::string_view problem) const {
  throw UnfitModel(fmt::format("cannot write {}: {}", target_, problem));
}

void Inventory::refuse_as_edited(std::string_view problem) const {
  refuse(
      fmt::format("the model departs from the {} architecture, since {}; an edited model needs "
                  "the same edit in src/train/exchange and src/models",
                  architecture_, problem));
}

std::vector<float> with_residual_scale(const ModelShape& shape, const NamedMatrix& weight) {
  std::vector<float> values = weight.values;
  if (weight.name.ends_with(".attn_output.weight") || weight.name.ends_with(".ffn_down.weight")) {
    for (float& value : values) value = static_cast<float>(value * shape.residual_scale);
  }
  return values;
}

bool slides(const ModelShape& shape, int layer) {
  return !shape.windows.empty() && shape.windows[layer] < shape.context - 1;
}

}  // namespace hearth::train
