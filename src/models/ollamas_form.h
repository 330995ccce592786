#pragma once

#include "models/checkpoint.h"

namespace hearth {

/// Refuses a GGUF that only Ollama reads, and says which to use instead.
void refuse_ollamas_form(const Checkpoint& checkpoint);

}  // namespace hearth
