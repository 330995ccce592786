#pragma once

#include "support/helpers.h"
#include "train/exchange/import.h"
#include "train/exchange/random_weights.h"

namespace hearth::test {

/// A file as its own program writes it: export.py of llama2.c, or ANE's save_checkpoint.
class Foreign {
 public:
  explicit Foreign(std::string_view format) {
    const bool is_ane = format.starts_with("ane");
    model = random_model(is_ane ? format : "llama");
    if (is_ane) {
      write_ane(format == "ane_static" ? 2 : 4);
    } else {
      model.shape.residual_scale = 1;
      write_llama2c(format.back() - '0');
    }
  }

  train::TrainedModel model;
  std::string bytes;
  std::vector<size_t> size_fields;                   // their offsets
  size_t context_field = 0;                          // on which only version 0's size depends
  std::vector<std::pair<std::string, size_t>> ends;  // of each part

 private:
  template <class Number>
  void put(Number number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }

  void put_sizes(std::initializer_list<int> sizes) {
    for (const int size : sizes) {
      size_fields.push_back(bytes.size());
      put(size);
    }
  }

  void put_unused(const std::string& name, size_t floats) {
    bytes.append(floats * sizeof(float), '\xFF');
    ends.emplace_back(name, bytes.size());
  }

  /// With groups, `model` is left with the values that the file holds.
  void put_weight(const std::string& kind, size_t group = 0) {
    std::vector<float>& values = weight_named(model, kind + ".weight").values;
    std::vector<float> scales;
    for (size_t i = 0; i < values.size(); ++i) {
      if (group == 0) {
        put(values[i]);
        continue;
      }
      if (i % group == 0) scales.push_back(0.002F + 1e-5F * static_cast<float>(scales.size()));
      const float code = std::round(values[i] / scales.back());
      put(static_cast<int8_t>(code));
      values[i] = code * scales.back();
    }
    for (const float scale : scales) put(scale);
    ends.emplace_back(kind + ".weight", bytes.size());
  }

  void put_layers(std::initializer_list<const char*> kinds, size_t group = 0) {
    for (const char* kind : kinds) {
      for (int layer = 0; layer < model.shape.layers; ++layer)
        put_weight(fmt::format("blk.{}.{}", layer, kind), group);
    }
  }

  void write_llama2c(int version) {
    const train::ModelShape& s = model.shape;
    if (version > 0) put(0x616B3432), put_sizes({version});
    put_sizes({s.width, s.hidden, s.layers, s.heads, s.kv_heads,
               version == 0 ? -s.vocabulary : s.vocabulary, s.context});
    context_field = size_fields.back();
    const int group = version == 2 ? 32 : 0;
    if (version == 0) {
      ends.emplace_back("the header", bytes.size());
      put_weight("token_embd");
      put_layers({"attn_norm", "attn_q", "attn_k", "attn_v", "attn_output"});
      put_layers({"ffn_norm", "ffn_gate", "ffn_down", "ffn_up"});
      put_weight("output_norm");
      put_unused("the rotary tables", static_cast<size_t>(s.context) * s.head_size);
    } else {
      put<uint8_t>(0);
      if (version == 2) put_sizes({group});
      bytes.resize(256);
      ends.emplace_back("the header", bytes.size());
      put_layers({"attn_norm", "ffn_norm"});
      put_weight("output_norm");
      put_weight("token_embd", group);
      put_layers({"attn_q", "attn_k", "attn_v", "attn_output"}, group);
      put_layers({"ffn_gate", "ffn_down", "ffn_up"}, group);
    }
    put_weight("output", group);
  }

  void write_ane(int version) {
    const train::ModelShape& s = model.shape;
    put(0x424C5A54), put_sizes({version}), put(100), put(10000);
    put_sizes({s.layers, s.vocabulary, s.width, s.hidden, s.heads, s.context});
    context_field = size_fields.back();
    put(3e-4F), put(2.5F), put(1.0), put(2.0), put(3.0), put(100), put(10), put(10);
    if (version == 4) put_sizes({s.kv_heads, s.head_size, s.heads * s.head_size});
    bytes.resize(96);
    ends.emplace_back("the header", bytes.size());
    const auto put_with_moments = [&](const std::string& prefix,
                                      std::initializer_list<const char*> kinds) {
      for (const char* kind : kinds) put_weight(prefix + kind);
      for (const char* kind : kinds) {
        const train::NamedMatrix& weight = weight_named(model, prefix + kind + ".weight");
        put_unused("Adam's moments of " + weight.name, 2 * weight.values.size());
      }
    };
    for (int layer = 0; layer < s.layers; ++layer) {
      put_with_moments(fmt::format("blk.{}.", layer),
                       {"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_down",
                        "ffn_up", "attn_norm", "ffn_norm"});
    }
    put_with_moments("", {"output_norm"});
    put_with_moments("", {"token_embd"});
  }
};

class Import : public testing::TestWithParam<const char*> {
 protected:
  train::TrainedModel read(std::string_view bytes) const {
    return train::read_foreign_model(dir.write("model.bin", bytes));
  }

  const TempDir dir;
  const Foreign foreign{GetParam()};
};

inline constexpr const char* foreign_formats[] = {"llama2c_0", "llama2c_1", "llama2c_2",
                                                  "ane_static", "ane_dynamic"};

}  // namespace hearth::test
