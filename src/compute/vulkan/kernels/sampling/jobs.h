#ifndef HEARTH_VULKAN_SAMPLING_JOBS_H
#define HEARTH_VULKAN_SAMPLING_JOBS_H

#include "compute/vulkan/kernels/views.h"

HEARTH_BEGIN_JOBS

const int sampling_threads = 256;
/// A workgroup's part of the vocabulary.
const int slice_tokens = 8 * sampling_threads;
const int sample_bins = sampling_threads;

// As in Sample and Score.
const int no_token = -1;
const int max_alternatives = 20;

/// What a slice of a draw's logits gives. Keys are those of ranking.glsl.
struct SampleSlice {
  uint64_t best, worst;  // of the tokens that may be drawn
  uint64_t chance;       // of all of them
  uint64_t winner;       // the highest ticket of those that are sure to pass the cut-offs
};

struct SampleBin {
  uint count;
  uint low_chance, high_chance;  // the halves of one number
};

/// What the workgroups of a draw add up.
struct SampleTally {
  SampleBin bins[sample_bins];
  uint candidate_count;
};

struct SampleJob {
  RowsView logits;
  Address settings, biases, recent, masks, to;
  Address adjusted;    // a vocabulary a draw: the high halves of the tokens' keys
  Address candidates;  // room for a vocabulary of keys a draw
  Address slices, tallies;
  int slice_count;  // of a draw
};

struct ScoreSlice {
  /// Best first. The first is there even if no alternatives are wanted.
  uint64_t likeliest[max_alternatives];
  float chance;  // of all its tokens, where the best has 1
};

struct ScoreJob {
  RowsView logits;
  Address queries, tokens, to;
  Address slices;
  int slice_count;  // of a query
};

HEARTH_END_JOBS
#endif
