#include "train/exchange/foreign_layout.h"

#include <initializer_list>
#include <string_view>

#include "train/exchange/inventory.h"

namespace hearth::train {

std::vector<Section> llama2c_sections(const ModelShape& shape, int version) {
  std::vector<Section> sections;
  const auto add = [&](std::string_view kind, int layer = -1) {
    const bool quantized = version == 2 && !kind.ends_with("_norm");
    sections.push_back({describe_weight(shape, kind, layer),
                        quantized ? Section::Content::Quantized : Section::Content::Floats});
  };
  const auto add_for_all_layers = [&](std::initializer_list<std::string_view> kinds) {
    for (const std::string_view kind : kinds) {
      for (int layer = 0; layer < shape.layers; ++layer) add(kind, layer);
    }
  };
  if (version == 0) {
    add("token_embd");
    add_for_all_layers({"attn_norm", "attn_q", "attn_k", "attn_v", "attn_output", "ffn_norm",
                        "ffn_gate", "ffn_down", "ffn_up"});
    add("output_norm");
    sections.push_back(
        {{"the rotary tables", 2 * shape.context, shape.head_size / 2}, Section::Content::Unused});
  } else {
    add_for_all_layers({"attn_norm", "ffn_norm"});
    add("output_norm");
    add("token_embd");
    add_for_all_layers(
        {"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_down", "ffn_up"});
  }
  if (!shape.tied_head) add("output");
  return sections;
}

std::vector<Section> ane_sections(const ModelShape& shape) {
  std::vector<Section> sections;
  const auto add_with_moments = [&](std::initializer_list<std::string_view> kinds, int layer) {
    for (const std::string_view kind : kinds)
      sections.push_back({describe_weight(shape, kind, layer)});
    for (const std::string_view kind : kinds) {
      const NamedMatrix weight = describe_weight(shape, kind, layer);
      sections.push_back({{"Adam's moments of " + weight.name, 2 * weight.rows, weight.columns},
                          Section::Content::Unused});
    }
  };
  for (int layer = 0; layer < shape.layers; ++layer) {
    add_with_moments({"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_down", "ffn_up",
                      "attn_norm", "ffn_norm"},
                     layer);
  }
  add_with_moments({"output_norm"}, -1);
  add_with_moments({"token_embd"}, -1);
  return sections;
}

}  // namespace hearth::train
