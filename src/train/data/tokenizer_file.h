#pragma once

#include <filesystem>

#include "text/vocabulary.h"

namespace hearth::train {

/// Tokens are stored in 16 bits.
constexpr int max_training_vocabulary = 65'536;

/// Reads llama2.c's tokenizer.bin, a GGUF, or a tokenizer.json or its folder. The result suits a
/// model that is trained on documents: a BOS starts a text and ends one, and there is no chat.
Vocabulary read_training_tokenizer(const std::filesystem::path& path);

}  // namespace hearth::train
