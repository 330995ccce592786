#ifndef HEARTH_TRAIN_VULKAN_HEADS_JOBS_H
#define HEARTH_TRAIN_VULKAN_HEADS_JOBS_H

#include "train/backend/vulkan/kernels/views.h"

HEARTH_BEGIN_JOBS

/// Four lanes take a head.
const int head_lanes = 4;

/// For queries and keys. It goes back if there is a `d_qkv`.
struct TurnHeadsJob {
  View qkv, d_qkv, cosines, sines, inverse_rms;
  int rows, heads, context;
  int pairs_halves;
  float epsilon;
};

/// It goes back if there are `d_gates`, and `values` is then their gradient.
struct GateValuesJob {
  Address tokens;
  View values, table, gate_input, gate_weights, gates, d_gates;
  int rows, heads, head_size, channels;
};

struct GateInputJob {
  Extent extent;
  View weights, d_gates, d_input;
  int heads;
};

HEARTH_END_JOBS
#endif
