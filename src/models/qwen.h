#pragma once

#include "models/family.h"

// What Qwen3.5's mixture takes from Qwen3's.

namespace hearth {

void translate_qwen_experts(const HfConfig& config);

/// Llama's names, and those of experts, whether they are separate or stacked.
HfNames qwen_expert_hf_names();

}  // namespace hearth
