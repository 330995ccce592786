#ifndef HEARTH_VULKAN_DOUBT_GLSL
#define HEARTH_VULKAN_DOUBT_GLSL

// Where a draw's cut-offs may fall, as far as its tally tells.

#include "compute/vulkan/kernels/sampling/bins.glsl"
#include "compute/vulkan/kernels/sampling/odds.glsl"

/// The bins from `first` to `last` are in doubt. Those before them pass, and those after do not.
struct Doubt {
  int first, last;
  uint64_t total;  // the chance of all that pass top-k, or with top-k a lower bound of it
};

uint64_t tallied_count() {
  return own_tally().sums.bins[thread_index()].count;
}

uint64_t tallied_chance() {
  const SampleBin bin = own_tally().sums.bins[thread_index()];
  return join_halves(bin.high_chance, bin.low_chance);
}

Doubt find_doubt() {
  const uint64_t count = tallied_count(), chance = tallied_chance();
  Doubt doubt = Doubt(sample_bins, sample_bins, 0);
  if (has_top_k()) doubt.first = doubt.last = bin_that_reaches(count, settings.top_k);
  if (!has_top_p()) return doubt;

  uint64_t part = 0;
  if (has_top_k()) {
    part = thread_index() < doubt.last ? chance : 0ul;
  } else {
    for (int i = thread_index(); i < job.slice_count; i += threads)
      part += own_slices().at[i].chance;
  }
  doubt.total = wide_sum(part);
  doubt.first = min(doubt.first, bin_that_reaches(chance, top_p_of(doubt.total)));
  if (!has_top_k()) doubt.last = doubt.first;
  return doubt;
}

#endif
