#ifndef HEARTH_TRAIN_VULKAN_ATTENTION_JOBS_H
#define HEARTH_TRAIN_VULKAN_ATTENTION_JOBS_H

#include "train/backend/vulkan/kernels/views.h"

HEARTH_BEGIN_JOBS

/// Attention is one kernel in four roles. In each, a workgroup owns some rows of a head, and the
/// rows that they meet stream past in order. So nothing is added from two places, and what is owned
/// fits in registers. With P the probabilities, and dS = P (dO V' - delta) the scores' gradient:
///
///   role       owns    streams  gives
///   output     Q       K, V     P V, and the log sums
///   d_queries  Q, dO   K, V     dS K
///   d_keys     K, V    Q, dO    dS' Q
///   d_values   K       Q, dO    P' dO
const int role_output = 0, role_d_queries = 1, role_d_keys = 2, role_d_values = 3;

/// Workgroups count the blocks of owned rows, within heads, within sequences.
struct AttentionJob {
  Address scales;  // of Q, K, V and dO, with cooperative matrices
  View qkv, d_out, to;
  View log_sums, deltas;  // a row for each head of each sequence; the logarithms have base 2
  int sequences, context, window;
  int query_heads, key_heads;
};

/// delta = dO . O, for each head of each row.
struct DeltasJob {
  View result, d_out, deltas;
  int rows, context, heads, head_size;
};

HEARTH_END_JOBS
#endif
