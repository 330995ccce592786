#pragma once

#include <optional>

#include "train/data/sources.h"
#include "train/data/token_cache.h"

namespace hearth::train {

/// Writes the tokens of both splits. For text without a `tokenizer`, it first trains one.
void tokenize_data(const DataFiles& files, const DataSettings& settings,
                   std::optional<Vocabulary> tokenizer, TokenCacheWriter& writer,
                   Progress& progress);

}  // namespace hearth::train
