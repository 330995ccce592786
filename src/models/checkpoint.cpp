#include "models/checkpoint.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "base/strings.h"
#include "formats/gguf.h"
#include "formats/safetensors.h"
#include "models/family.h"
#include "models/hf_config.h"
#include "models/pooling.h"

namespace hearth {
namespace fs = std::filesystem;
namespace {

// Older transformers saved these buffers, which follow from the configuration.
bool is_saved_buffer(const TensorTable::value_type& tensor) {
  const std::string& name = tensor.first;
  return name.ends_with(".rotary_emb.inv_freq") || name.ends_with(".attn.bias") ||
         name.ends_with(".attn.masked_bias");
}

// The parts that see or hear. Text gives the same logits without them.
bool is_beside_the_language_model(const TensorTable::value_type& tensor) {
  constexpr std::array parts{
      "visual.",      "vision_tower.", "vision_embedder.",      "embed_vision.",
      "audio_tower.", "embed_audio.",  "multi_modal_projector."};
  std::string_view name = tensor.first;
  if (constexpr std::string_view prefix = "model."; name.starts_with(prefix))
    name.remove_prefix(prefix.size());
  return std::ranges::any_of(parts, [&](const char* part) { return name.starts_with(part); });
}

/// Of several blocks that draft tokens, only the first is kept.
TensorTable extract_draft_tensors(TensorTable& tensors) {
  TensorTable drafts;
  std::erase_if(tensors, [&](const TensorTable::value_type& tensor) {
    const std::string& stored = tensor.first;
    if (!stored.starts_with("mtp.") && !stored.starts_with("model.mtp.")) return false;
    const std::string name = stored.substr(stored.find("mtp."));
    if (!name.starts_with("mtp.layers.") || name.starts_with("mtp.layers.0."))
      drafts.emplace(name, tensor.second);
    return true;
  });
  return drafts;
}

TensorTable read_language_model(const fs::path& folder) {
  TensorTable tensors = read_safetensors_folder(folder);
  std::erase_if(tensors, is_saved_buffer);
  std::erase_if(tensors, is_beside_the_language_model);
  join_mxfp4_parts(tensors, folder);
  if (auto head = tensors.extract("language_model.lm_head.weight")) {
    head.key() = "lm_head.weight";
    tensors.insert(std::move(head));
  }
  return tensors;
}

/// A multimodal model keeps the language model's settings under `text_config`. In a language model
/// that was cut out of one, that key is a leftover.
Metadata text_config_of(const Metadata& config, const Family& family) {
  constexpr std::string_view prefix = "text_config.";
  const bool is_multimodal =
      std::ranges::count(family.hf_model_types, config.string("model_type") + "_text") > 0;
  if (!is_multimodal || !config.has_prefix(prefix)) return config;
  Metadata text(config.origin());
  for (const auto& [key, value] : config.entries()) {
    if (key.starts_with(prefix)) text.set(key.substr(prefix.size()), value);
  }
  for (const char* key : {"model_type", "tie_word_embeddings", "image_token_id"}) {
    if (const Metadata::Value* outer = config.find(key)) text.set(key, *outer);
  }
  return text;
}

/// Merging an adapter into quantized weights saves floats, and may keep the old configuration.
/// These methods all store other types, so that case is plain to see.
bool was_dequantized(std::string_view method, const TensorTable& tensors) {
  constexpr std::array methods{"bitsandbytes", "gptq", "awq", "fp8"};
  return std::ranges::count(methods, method) > 0 &&
         std::ranges::all_of(tensors,
                             [](const auto& tensor) { return tensor.second.type.has_value(); });
}

void refuse_foreign_quantization(const Metadata& config, const TensorTable& tensors) {
  if (!config.has_prefix("quantization_config.")) return;
  const std::string method =
      config.find_string("quantization_config.quant_method").value_or("unnamed");
  if (method == "mxfp4" || was_dequantized(method, tensors)) return;
  fail(
      "{} has a quantization_config of the kind '{}', which Hearth does not read; use the model's "
      "BF16 version or a GGUF of it",
      config.origin(), printable(method));
}

Checkpoint open_gguf_checkpoint(const fs::path& path) try {
  Gguf file = read_gguf(path);
  std::string architecture = file.metadata.string("general.architecture");
  const Family* family = find_family(architecture);
  Checkpoint checkpoint{path, false, std::move(architecture), std::move(file.metadata),
                        std::move(file.tensors)};
  if (family != nullptr && family->update_gguf != nullptr) family->update_gguf(checkpoint);
  return checkpoint;
} catch (const MissingLastPart& missing) {
  const Family* family = find_family(missing.architecture);
  if (family == nullptr || family->cure_for_last_part.empty()) throw;
  fail("{}, and {}", missing.what(), family->cure_for_last_part);
}

template <class Integer>
std::vector<int64_t> integers_in(std::span<const std::byte> bytes) {
  std::vector<Integer> items(bytes.size() / sizeof(Integer));
  std::memcpy(items.data(), bytes.data(), bytes.size());
  return {items.begin(), items.end()};
}

}  // namespace

Checkpoint Checkpoint::open(const fs::path& path) {
  if (!fs::is_directory(path)) return open_gguf_checkpoint(path);
  if (!fs::exists(path / "config.json")) {
    fail("{} has no config.json; give a GGUF file or a whole Hugging Face folder", path.string());
  }
  const Metadata config = Metadata::from_json_file(path / "config.json");
  const Family& family = family_of_config(config);
  const Metadata text_config = text_config_of(config, family);
  Checkpoint checkpoint{path, true, std::string(family.name), Metadata(config.origin()),
                        read_language_model(path)};
  checkpoint.draft_tensors = extract_draft_tensors(checkpoint.tensors);
  for (const Metadata* part : {&config, &text_config})
    refuse_foreign_quantization(*part, checkpoint.tensors);
  checkpoint.metadata.set_string("general.architecture", checkpoint.architecture);
  const HfConfig settings(text_config, checkpoint);
  settings.require_flag("is_causal", family.causal);
  family.translate(settings);
  translate_generation_config(checkpoint);
  return checkpoint;
}

Vocabulary Checkpoint::vocabulary() const {
  if (metadata.find_string("tokenizer.ggml.model") == "none") {
    fail(
        "{} has no tokenizer, so it cannot read or write text; give it token ids with `hearth eval "
        "--tokens`, or make it again with a tokenizer",
        path.string());
  }
  if (!is_folder) return vocabulary_from_gguf(metadata);
  Vocabulary result = vocabulary_from_folder(path);
  apply_sentence_settings(*this, result);
  return result;
}

bool Checkpoint::move_into_settings(std::string_view tensor, std::string_view setting,
                                    Metadata::Type type, int64_t most_items) {
  const auto found = tensors.find(tensor);
  if (found == tensors.end()) return false;
  const StoredTensor& list = found->second;
  const bool is_wide = list.type_name == "I64";
  const int64_t count = list.shape.count();
  if ((!is_wide && list.type_name != "I32") || count < 1 || count > most_items) return false;
  const std::span<const std::byte> bytes = list.data.bytes();
  metadata.set(key(setting),
               {type, true, is_wide ? integers_in<int64_t>(bytes) : integers_in<int32_t>(bytes)});
  tensors.erase(found);
  return true;
}

bool Checkpoint::has_tensors_under(std::string_view prefix) const {
  const auto next = tensors.lower_bound(prefix);
  return next != tensors.end() && next->first.starts_with(prefix);
}

}  // namespace hearth
