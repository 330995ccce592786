#pragma once

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "train/exchange/trained_model.h"

// The models of tests/generate/exported_models.py.

namespace hearth::test {

/// A linear congruential generator.
class Draws {
 public:
  /// Of 24 bits.
  uint32_t next() { return (state_ = 1664525 * state_ + 1013904223) >> 8; }

 private:
  uint32_t state_ = 1;
};

inline constexpr int text_length = 80;
inline constexpr int text_vocabulary = 24;

inline train::ModelShape shape_with(const std::string& architecture,
                                    const std::vector<int>& windows, int heads, int kv_heads,
                                    int head_size, double rope_base = 10000) {
  const bool is_llama = architecture == "llama";
  return {.architecture = architecture,
          .layers = static_cast<int>(windows.size()),
          .width = 64,
          .hidden = 96,
          .heads = heads,
          .kv_heads = kv_heads,
          .head_size = head_size,
          .vocabulary = text_vocabulary,
          .context = text_length,
          .rope_base = rope_base,
          .epsilon = is_llama ? 1e-5 : 0x1p-23,
          .windows = windows,
          .soft_cap = is_llama ? 0.0 : 15.0,
          .residual_scale = is_llama && rope_base != 0 ? 0.5 : 1};
}

inline train::ModelShape shape_named(std::string_view name) {
  constexpr int all = text_length;
  const std::map<std::string_view, train::ModelShape> shapes{
      {"autoresearch_32", shape_with("autoresearch", {5, 40, all}, 4, 2, 32)},
      {"autoresearch_64", shape_with("autoresearch", {all, all}, 2, 1, 64, 500)},
      {"autoresearch_128", shape_with("autoresearch", {17, all}, 2, 2, 128)},
      {"llama", shape_with("llama", {all, all}, 4, 2, 16)},
      {"llama_window", shape_with("llama", {9, 9}, 4, 2, 16, 500)},
      {"ane_static", shape_with("llama", {all, all}, 2, 2, 32, 0)},
      {"ane_dynamic", shape_with("llama", {all, all}, 6, 2, 16)}};
  train::ModelShape shape = shapes.at(name);
  shape.tied_head = name.starts_with("ane");
  return shape;
}

/// Each weight has this many bits. Float16 holds 11.
inline train::TrainedModel random_model(const train::ModelShape& shape, Draws& draws, int bits) {
  train::TrainedModel model{shape};
  std::string prefix;
  const auto add = [&](const std::string& kind, int rows, int columns) {
    std::vector<float> values(static_cast<size_t>(rows) * columns);
    for (float& value : values) {
      value = (std::ldexp(static_cast<float>(draws.next() >> (24 - bits)), -bits) - 0.5F) / 2;
      if (kind.ends_with("_norm")) value += 1;
    }
    model.weights.push_back({prefix + kind + ".weight", rows, columns, std::move(values)});
  };
  const bool is_llama = shape.architecture == "llama";
  const int queries = shape.heads * shape.head_size, keys = shape.kv_heads * shape.head_size;
  add("token_embd", shape.vocabulary, shape.width);
  if (!shape.tied_head) add("output", shape.vocabulary, shape.width);
  train::NamedMatrix residual{"residual_lambdas.weight", 1, shape.layers};
  train::NamedMatrix x0{"x0_lambdas.weight", 1, shape.layers};
  for (int layer = 0; layer < shape.layers; ++layer) {
    prefix = fmt::format("blk.{}.", layer);
    residual.values.push_back(1 - static_cast<float>(layer) / 8);
    x0.values.push_back(static_cast<float>(layer) - 0.5F);
    if (is_llama) add("attn_norm", 1, shape.width);
    add("attn_q", queries, shape.width);
    add("attn_k", keys, shape.width);
    add("attn_v", keys, shape.width);
    add("attn_output", shape.width, queries);
    if (is_llama) add("ffn_norm", 1, shape.width);
    if (is_llama) add("ffn_gate", shape.hidden, shape.width);
    add("ffn_up", shape.hidden, shape.width);
    add("ffn_down", shape.width, shape.hidden);
    if (is_llama || layer % 2 == shape.layers % 2) continue;
    add("value_embd", shape.vocabulary, keys);
    add("value_gate", shape.kv_heads, 32);
  }
  prefix.clear();
  if (is_llama) {
    add("output_norm", 1, shape.width);
  } else {
    model.weights.insert(model.weights.begin(), {residual, x0});
  }
  return model;
}

inline train::TrainedModel random_model(std::string_view name) {
  Draws draws;
  return random_model(shape_named(name), draws, 11);
}

inline train::NamedMatrix& weight_named(train::TrainedModel& model, std::string_view name) {
  const auto found = std::ranges::find(model.weights, name, &train::NamedMatrix::name);
  return model.weights.at(found - model.weights.begin());
}

}  // namespace hearth::test
