#pragma once

#include "base/file.h"
#include "formats/metadata.h"
#include "train/exchange/trained_model.h"

namespace hearth::train {

/// Writes a GGUF that the engine runs. A Llama comes out as an ordinary one. `tokenizer` holds the
/// `tokenizer.*` keys; without it, the file can only be given token ids.
///
/// Refuses a model whose weights are not exactly those of its architecture, or are not finite.
void write_gguf(const fs::path& path, const TrainedModel& model, const Metadata* tokenizer);

}  // namespace hearth::train
