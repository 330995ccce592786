#ifndef HEARTH_TRAIN_VULKAN_EMBEDDING_JOBS_H
#define HEARTH_TRAIN_VULKAN_EMBEDDING_JOBS_H

#include "train/backend/vulkan/kernels/views.h"

HEARTH_BEGIN_JOBS

struct EmbedJob {
  Address tokens;
  Extent extent;
  View table, to;
};

/// The sorted positions are cut into chunks of this many, so that many threads share a common
/// token. A token's run within a chunk is summed into part (token + chunk), which no other run has.
const int chunk_positions = 32;

struct TokenRunsJob {
  Address tokens, positions, starts;
  Extent extent;  // a row for each chunk
  View d_out, gates, parts;
  int vocabulary, gate_width;
};

struct TableGradientJob {
  Address starts;
  Extent extent;
  View parts, d_table;
};

HEARTH_END_JOBS
#endif
