#include <cmath>

#include "train/models/model.h"

// The model of karpathy/autoresearch. It is meant to be edited: tape/tape.h has the operations, and
// `hearth train --check-gradients` tests the result. A new setting goes in
// recipes/autoresearch.toml.

namespace hearth::train {
namespace {

class Autoresearch final : public Model {
 public:
  Autoresearch(const Settings& settings, int vocabulary)
      : Model("autoresearch", settings, vocabulary) {
    shape.soft_cap = settings.number("model.soft_cap", 0, 1000);
    read_windows(settings);
    declare(settings);
  }

  void forward(Tape& tape) const override {
    const Value h0 = tape.norm(tape.embed(embedding_));
    Value h = h0;
    for (int l = 0; l < shape.layers; ++l) {
      const Layer& layer = layers_[l];
      const auto [mixed, u] = tape.blend_and_norm(residual_lambdas_[l], h, x0_lambdas_[l], h0);
      const Value heads = tape.attend(u, layer.qkv,
                                      {.heads = shape.heads,
                                       .kv_heads = shape.kv_heads,
                                       .window = shape.windows[l],
                                       .rotary = {shape.rope_base, Pairing::Halves, -1},
                                       .normalizes_heads = true,
                                       .value_table = layer.value_table,
                                       .value_gate = layer.value_gate});
      h = tape.linear(heads, layer.output, {.residual = mixed});
      h = tape.feed_forward(tape.norm(h), layer.up, Function::ReluSquared, layer.down,
                            {.residual = h});
    }
    tape.loss(tape.norm(h), head_, static_cast<float>(shape.soft_cap));
  }

 private:
  struct Layer {
    Parameter qkv, output, up, down;
    Parameter value_table, value_gate;  // of the last layer, and every second one before it
  };

  void read_windows(const Settings& settings) {
    const std::string& pattern = settings.text("model.windows");
    if (pattern.empty() || pattern.find_first_not_of("SLsl") != std::string::npos)
      settings.refuse("model.windows", "must be made of S and L");
    const int given = settings.integer("model.short_window", 0, INT32_MAX);
    const int short_window = given > 0 ? std::min(given, shape.context) : shape.context / 2;
    for (int l = 0; l < shape.layers; ++l) {
      const bool is_short =
          std::toupper(pattern[l % pattern.size()]) == 'S' && l < shape.layers - 1;
      shape.windows.push_back(is_short ? short_window : shape.context);
    }
  }

  void declare(const Settings& settings) {
    const auto amount = [&](const char* key) { return settings.number(key, 0, 1e6); };
    const auto beta = [&](const char* key) { return settings.number(key, 0, 0.999999); };
    const auto adamw = [&](double rate, double decay = 0, const char* beta1 = "adamw.beta1") {
      return Rule{Rule::Kind::AdamW,
                  rate,
                  decay,
                  beta(beta1),
                  beta("adamw.beta2"),
                  settings.number("adamw.epsilon", 1e-30, 1)};
    };
    const Rule muon{.kind = Rule::Kind::Muon,
                    .rate = amount("muon.rate"),
                    .decay = amount("muon.decay"),
                    .beta2 = beta("muon.beta2")};

    const int d = shape.width, v = shape.vocabulary, kv = shape.kv_heads * shape.head_size;
    const double for_width = std::sqrt(768.0 / d),
                 table_rate = for_width * amount("adamw.embedding_rate");
    const Start spread = Start::uniform(amount("init.matrix_scale") * std::sqrt(3.0 / d));
    const Start zero = Start::constant(0);
    const int channels = settings.integer("model.gate_channels", width_unit, d);
    if (channels % width_unit != 0)
      settings.refuse("model.gate_channels", "must be a multiple of 16");

    embedding_ = parameters.add("token_embd", v, d, Start::normal(amount("init.embedding")),
                                adamw(table_rate, amount("adamw.embedding_decay")));
    head_ =
        parameters.add("output", v, d, Start::normal(amount("init.head")),
                       adamw(for_width * amount("adamw.head_rate"), amount("adamw.head_decay")));
    for (int l = 0; l < shape.layers; ++l) {
      const auto add = [&](const char* name, int rows, int columns, Start start, const Rule& rule) {
        return parameters.add(fmt::format("blk.{}.{}", l, name), rows, columns, start, rule);
      };
      Layer& layer = layers_.emplace_back();
      layer.qkv = stacked({add("attn_q", d, d, spread, muon), add("attn_k", kv, d, spread, muon),
                           add("attn_v", kv, d, spread, muon)});
      layer.output = add("attn_output", d, d, zero, muon);
      layer.up = add("ffn_up", shape.hidden, d, spread, muon);
      layer.down = add("ffn_down", d, shape.hidden, zero, muon);
      if ((shape.layers - 1 - l) % 2 != 0) continue;
      layer.value_table =
          add("value_embd", v, kv, spread, adamw(table_rate, amount("adamw.value_decay")));
      layer.value_gate = add("value_gate", shape.kv_heads, channels, zero, muon);
    }
    residual_lambdas_ = parameters.add("residual_lambdas", 1, shape.layers,
                                       Start::constant(amount("init.residual_lambda")),
                                       adamw(amount("adamw.residual_rate")));
    x0_lambdas_ =
        parameters.add("x0_lambdas", 1, shape.layers, Start::constant(amount("init.x0_lambda")),
                       adamw(amount("adamw.x0_rate"), 0, "adamw.x0_beta1"));
  }

  Parameter embedding_, head_, residual_lambdas_, x0_lambdas_;
  std::vector<Layer> layers_;
};

}  // namespace

std::unique_ptr<Model> make_autoresearch(const Settings& settings, int vocabulary) {
  return std::make_unique<Autoresearch>(settings, vocabulary);
}

}  // namespace hearth::train
