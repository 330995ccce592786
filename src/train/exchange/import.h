#pragma once

#include "base/file.h"
#include "train/exchange/trained_model.h"

namespace hearth::train {

/// The weights of a llama2.c checkpoint (versions 0 to 2) or of a maderix/ANE one (2 and 4). The
/// whole layout is checked against the file's size before any weight is read.
TrainedModel read_foreign_model(const fs::path& path);

}  // namespace hearth::train
