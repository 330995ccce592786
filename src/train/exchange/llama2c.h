#pragma once

#include "base/file.h"
#include "train/exchange/trained_model.h"

namespace hearth::train {

/// Writes a llama2.c checkpoint of version 0, which its run.c loads. Refuses a model that run.c
/// would compute differently.
void write_llama2c(const fs::path& path, const TrainedModel& model);

}  // namespace hearth::train
