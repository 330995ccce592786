#pragma once

#include <optional>
#include <vector>

#include "compute/operations.h"
#include "models/family.h"

namespace hearth {

/// How a family departs from Llama's pre-norm decoder.
struct LlamaVariant {
  RopePairs pairs_in_gguf = RopePairs::Halves;
  bool head_norms = false;
  bool experts = false;
  bool window = false;  // attention.sliding_window, if set, holds for every layer
};

std::unique_ptr<Architecture> build_llama(ManifestBuilder& builder, const LlamaVariant& variant);

std::vector<HfName> llama_hf_names();

/// The settings that all variants have. `head_size` is the default, where a variant has its own.
void translate_llama(const HfConfig& config, std::optional<int64_t> head_size = std::nullopt);

}  // namespace hearth
