#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "models/checkpoint.h"
#include "models/hf_names.h"

namespace hearth {

class Architecture;
class ManifestBuilder;
struct HfConfig;

/// One row of the registry of architectures.
struct Family {
  std::string_view name;  // general.architecture in a GGUF
  std::vector<std::string_view> hf_model_types;
  HfNames hf_names;
  void (*translate)(const HfConfig& config) = nullptr;
  std::unique_ptr<Architecture> (*build)(ManifestBuilder& builder);
  bool causal = true;
  void (*update_gguf)(Checkpoint& checkpoint) = nullptr;  // from an earlier layout
  /// How the `model_type` of its folders starts, if only its GGUFs are read.
  std::string_view unread_model_type;
  /// What else to try when the last part of a split GGUF is missing.
  std::string_view cure_for_last_part;
};

// Each is defined in its architecture's file.
Family llama_family();
Family qwen2_family();
Family qwen3_family();
Family qwen3_moe_family();
Family qwen35_family();
Family qwen35_moe_family();
Family qwen4_family();
Family deepseek41_family();
Family gemma3_family();
Family gemma4_family();
Family gpt_oss_family();
Family gpt2_family();
Family bert_family();
Family autoresearch_family();

// Both refuse an unknown architecture by name. The first also refuses Ollama's own conversions.
const Family& family_of(const Checkpoint& checkpoint);
const Family& family_of_config(const Metadata& config);

/// Null for an unknown architecture, whose file can still be described.
const Family* find_family(std::string_view architecture);

}  // namespace hearth
