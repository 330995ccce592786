#include <cmath>

#include "train/models/model.h"

// Llama 2, the model of the stories110m recipe.

namespace hearth::train {
namespace {

class Llama2 final : public Model {
 public:
  Llama2(const Settings& settings, int vocabulary) : Model("llama", settings, vocabulary) {
    shape.residual_scale = settings.number("model.residual_scale", 1e-6, 1e6);
    shape.tied_head = settings.flag("model.tied_head");
    declare(settings);
  }

  void forward(Tape& tape) const override {
    const auto scale = static_cast<float>(shape.residual_scale);
    const Attention attention{.heads = shape.heads,
                              .kv_heads = shape.kv_heads,
                              .rotary = {shape.rope_base, Pairing::Neighbours}};
    Value h = tape.embed(embedding_);
    for (const Layer& layer : layers_) {
      const Value heads = tape.attend(tape.norm(h, layer.attention_gain), layer.qkv, attention);
      h = tape.linear(heads, layer.output, {h, scale});
      h = tape.gated_feed_forward(tape.norm(h, layer.feed_forward_gain), layer.gate_and_up,
                                  Function::Silu, layer.down, {h, scale});
    }
    tape.loss(tape.norm(h, last_gain_), head_);
  }

 private:
  struct Layer {
    Parameter qkv, output, gate_and_up, down, attention_gain, feed_forward_gain;
  };

  void declare(const Settings& settings) {
    const Rule decaying{.rate = settings.number("adamw.rate", 0, 1e6),
                        .decay = settings.number("adamw.decay", 0, 1e6),
                        .beta1 = settings.number("adamw.beta1", 0, 0.999999),
                        .beta2 = settings.number("adamw.beta2", 0, 0.999999),
                        .epsilon = settings.number("adamw.epsilon", 1e-30, 1)};
    Rule lasting = decaying;
    lasting.decay = 0;
    const int d = shape.width, kv = shape.kv_heads * shape.head_size;
    const Start table = Start::uniform(settings.number("init.embedding", 0, 1e6));
    const double narrow = 1 / std::sqrt(d), wide = 1 / std::sqrt(shape.hidden);
    const double into_residual = narrow / std::sqrt(2 * shape.layers);
    const auto gain = [&](const std::string& name) {
      return parameters.add(name, 1, d, Start::constant(1), lasting);
    };

    embedding_ = parameters.add("token_embd", shape.vocabulary, d, table, decaying);
    for (int l = 0; l < shape.layers; ++l) {
      const std::string block = fmt::format("blk.{}.", l);
      const auto add = [&](const char* name, int rows, int columns, double limit) {
        return parameters.add(block + name, rows, columns, Start::uniform(limit), decaying);
      };
      layers_.push_back(
          {stacked({add("attn_q", d, d, narrow), add("attn_k", kv, d, narrow),
                    add("attn_v", kv, d, narrow)}),
           add("attn_output", d, d, into_residual),
           stacked({add("ffn_gate", shape.hidden, d, wide), add("ffn_up", shape.hidden, d, wide)}),
           add("ffn_down", d, shape.hidden, into_residual), gain(block + "attn_norm"),
           gain(block + "ffn_norm")});
    }
    last_gain_ = gain("output_norm");
    head_ = shape.tied_head ? embedding_
                            : parameters.add("output", shape.vocabulary, d, table, decaying);
  }

  Parameter embedding_, head_, last_gain_;
  std::vector<Layer> layers_;
};

}  // namespace

std::unique_ptr<Model> make_llama2(const Settings& settings, int vocabulary) {
  return std::make_unique<Llama2>(settings, vocabulary);
}

}  // namespace hearth::train
