#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "models/checkpoint.h"

namespace hearth {

class Architecture;
class ManifestBuilder;
struct HfConfig;

/// A tensor's name in a Hugging Face folder, without "model." and the suffix. {0} is the layer and
/// {1} the expert.
struct HfName {
  std::string_view gguf;
  std::string_view hf;
  bool transposed = false;  // stored as (in, out), like GPT-2's Conv1D
};

/// One row of the registry of architectures.
struct Family {
  std::string_view name;  // general.architecture in a GGUF
  std::vector<std::string_view> hf_model_types;
  std::vector<HfName> hf_names;
  void (*translate)(const HfConfig& config);
  std::unique_ptr<Architecture> (*build)(ManifestBuilder& builder);
};

// Each is defined in its architecture's file.
Family llama_family();
Family qwen2_family();
Family qwen3_family();
Family qwen3_moe_family();
Family gpt2_family();

// Both refuse an unknown architecture by name.
const Family& family_of(const Checkpoint& checkpoint);
const Family& family_of_config(const Metadata& config);

}  // namespace hearth
