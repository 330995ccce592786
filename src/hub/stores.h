#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hub/name.h"

// The models on this machine.

namespace hearth::hub {

class CachedRepo;

enum class Store { HuggingFace, Ollama, LmStudio };

std::string_view store_name(Store store);

struct LocalModel {
  /// What resolve() and remove() take.
  std::string name;
  Store store = Store::HuggingFace;
  /// "gguf" or "safetensors". Empty for the remains of an unfinished download.
  std::string format;
  /// Such as "Q4_K_M" or "BF16". Empty if unknown.
  std::string quant;
  /// The folder, or the first GGUF file.
  std::filesystem::path path;
  /// With its vision tower.
  uint64_t size = 0;
  bool complete = false;
  /// Where on the hub another program's model came from, if it did.
  std::string repo;
};

/// The models of all three stores. It skips what it cannot read.
std::vector<LocalModel> list_models();

/// False if that list has no such name, in any case and with or without `:latest`. It looks into no
/// other model's folder.
bool may_list(std::string_view name);

std::vector<LocalModel> models_in(const CachedRepo& repo);

/// Ollama's model of exactly this name. It goes before the cache, because a name such as
/// hf.co/OWNER/REPO:TAG reads as a hub name too.
std::optional<LocalModel> find_in_ollama(std::string_view name);

/// The model in Ollama's or LM Studio's store that has this name, in any case. `:latest` may be
/// left out.
std::optional<LocalModel> find_elsewhere(std::string_view name);

/// Ollama's or LM Studio's complete copy of a model from the hub.
std::optional<LocalModel> find_copy_elsewhere(const HubName& name);

/// The vision tower that goes with `weights`, if those are a blob in a store of Ollama's.
std::optional<std::filesystem::path> ollama_projector_for(const std::filesystem::path& weights);

}  // namespace hearth::hub
