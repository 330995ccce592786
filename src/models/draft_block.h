#pragma once

#include "models/checkpoint.h"

// A draft head is one more block after a model's layers, which the settings count as a GGUF's do.

namespace hearth {

/// Whether the checkpoint holds a draft head, of an architecture whose heads Hearth runs. Only
/// names are looked at, so it is Model that finds a head to be damaged.
bool has_draft_head(const Checkpoint& checkpoint);

/// How many blocks are the model's own layers.
int layers_of(const Checkpoint& checkpoint);

/// Makes the settings count `count` draft blocks. A list with an item for each block is cut, or
/// goes on as its last layer with attention.
void count_draft_blocks(const Checkpoint& checkpoint, int count, Metadata& metadata);

/// Makes these the checkpoint's only draft block.
void set_draft_block(Checkpoint& checkpoint, TensorTable tensors);

}  // namespace hearth
