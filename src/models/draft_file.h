#pragma once

#include <filesystem>
#include <optional>

#include "models/checkpoint.h"

// A draft head in a GGUF file of its own, as llama.cpp's converter writes with --mtp.

namespace hearth {

/// The model with that file's head, in place of any of its own. The file's copies of the embedding
/// and the output matrix are not used. Throws if it is no head for this model.
Checkpoint with_draft_head(Checkpoint model, const std::filesystem::path& file);

/// The best of the heads beside a model, or in its folder, that fit it. It does not throw.
std::optional<std::filesystem::path> find_draft_file(const Checkpoint& model);

}  // namespace hearth
