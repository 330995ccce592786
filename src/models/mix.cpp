#include "models/mix.h"

#include <array>

namespace hearth {
namespace {

constexpr std::array mixes{
    Mix{"f32", 0, DType::F32},      Mix{"f16", 1, DType::F16},
    Mix{"bf16", 32, DType::BF16},   Mix{"q8_0", 7, DType::Q8_0},
    Mix{"q6_k", 18, DType::Q6_K},   Mix{"q5_k_m", 17, DType::Q5_K, DType::Q6_K},
    Mix{"q5_k_s", 16, DType::Q5_K}, Mix{"q5_1", 9, DType::Q5_1},
    Mix{"q5_0", 8, DType::Q5_0},    Mix{"q4_k_m", 15, DType::Q4_K, DType::Q6_K},
    Mix{"q4_1", 3, DType::Q4_1},    Mix{"q4_0", 2, DType::Q4_0},
};

// In the first and last eighth of the layers, and every third between. A draft head counts as one.
bool is_sensitive(const WeightEntry& weight, const Manifest& manifest) {
  const auto named = [&](std::string_view part) {
    return weight.name.find(part) != std::string::npos;
  };
  if (!named(".attn_v.") && !named(".attn_qkv.") && !named(".ffn_down")) return false;
  const int layers = manifest.layers + (manifest.draft ? 1 : 0);
  const int layer = weight.drafts ? manifest.layers : weight.layer;
  return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

// A row that is no whole number of blocks takes a type with smaller blocks and no fewer bits.
DType fitted(DType type, int64_t columns) {
  if (columns % info(type).block_weights == 0) return type;
  if (columns % info(DType::Q8_0).block_weights != 0) return DType::F16;
  return type == DType::Q4_K ? DType::Q5_0 : type == DType::Q5_K ? DType::Q5_1 : DType::Q8_0;
}

}  // namespace

DType Mix::type_of(const WeightEntry& weight, const Manifest& manifest) const {
  if (weight.role == Role::Vector || weight.role == Role::Router ||
      weight.name == "position_embd.weight") {
    return DType::F32;
  }
  // gpt-oss was trained for these very blocks, so any other type is larger and no better.
  if (weight.role == Role::Experts && weight.stored.type == DType::MXFP4) return DType::MXFP4;
  if (weight.name == "per_layer_model_proj.weight" && is_quantized(base)) return weight.stored.type;
  DType type = is_sensitive(weight, manifest) ? sensitive : base;
  const bool like_output =
      weight.role == Role::Output || weight.name == "per_layer_token_embd.weight";
  if (like_output && is_quantized(base) && base != DType::Q8_0) type = DType::Q6_K;
  return fitted(type, weight.shape.columns);
}

std::span<const Mix> all_mixes() {
  return mixes;
}

}  // namespace hearth
