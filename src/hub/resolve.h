#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "base/progress.h"
#include "hub/settings.h"

namespace hearth::hub {

/// How much of a model a command reads. The vocabulary needs no safetensors weights, and only the
/// first part of a split GGUF.
enum class Need { Vocabulary, Everything };

/// The GGUF file (the first part, if split) or the Hugging Face folder that `model` names: a path,
/// a hub name `owner/repo[:QUANT]` or its URL, or a model in Ollama's or LM Studio's store.
/// It makes no request unless this machine has no complete copy.
std::filesystem::path resolve(const std::string& model, Need need, Progress& progress,
                              const Patience& patience = {});

/// Like resolve(), but it downloads no weights. A model that this machine lacks is written into
/// the folder that `scratch` then gives, with true headers and sizes, and holes for its weights.
std::filesystem::path resolve_headers(const std::string& model,
                                      const std::function<std::filesystem::path()>& scratch,
                                      Progress& progress, const Patience& patience = {});

/// Like resolve() for a hub name, but it always asks the hub for the newest commit.
std::filesystem::path pull(const std::string& model, Progress& progress,
                           const Patience& patience = {});

}  // namespace hearth::hub
