#include "models/hf_names.h"

#include <algorithm>

namespace hearth {

HfNames HfNames::with(const std::vector<HfName>& more) const {
  HfNames result{more};
  for (const HfName& name : entries) {
    if (std::ranges::find(more, name.gguf, &HfName::gguf) == more.end())
      result.entries.push_back(name);
  }
  return result;
}

HfNames HfNames::with_norms_less_one() const {
  HfNames result = *this;
  for (HfName& name : result.entries) {
    if (name.gguf.ends_with("_norm")) name.layout.values = Layout::Values::LessOne;
  }
  return result;
}

HfNames llama_hf_names() {
  return {{
      {"token_embd", "embed_tokens"},
      {"output_norm", "norm"},
      {"attn_norm", "layers.{0}.input_layernorm"},
      {"attn_q", "layers.{0}.self_attn.q_proj"},
      {"attn_k", "layers.{0}.self_attn.k_proj"},
      {"attn_v", "layers.{0}.self_attn.v_proj"},
      {"attn_q_norm", "layers.{0}.self_attn.q_norm"},
      {"attn_k_norm", "layers.{0}.self_attn.k_norm"},
      {"attn_output", "layers.{0}.self_attn.o_proj"},
      {"ffn_norm", "layers.{0}.post_attention_layernorm"},
      {"ffn_gate", "layers.{0}.mlp.gate_proj"},
      {"ffn_up", "layers.{0}.mlp.up_proj"},
      {"ffn_down", "layers.{0}.mlp.down_proj"},
  }};
}

}  // namespace hearth
