#version 460
#include "compute/vulkan/kernels/sampling/bins.glsl"
#include "compute/vulkan/kernels/sampling/odds.glsl"

// Counts a slice's tokens and their chances into bins, by how far they lie behind the best.

shared uint counts[sample_bins];

void main() {
  Key keys[own_tokens];
  load_keys(keys);
  if (!find_odds() || !(has_top_k() || has_top_p())) return;
  const int bin = thread_index();
  counts[bin] = 0;
  clear_own_bin();
  barrier();

  uint64_t total = 0;
  [[unroll]] for (int i = 0; i < own_tokens; ++i) {
    const uint64_t chance = chance_of(keys[i]);
    total += chance;
    if (!could_win(keys[i])) continue;
    if (has_top_k()) atomicAdd(counts[bin_of(keys[i])], 1);
    if (has_top_p()) add_to_bin(bin_of(keys[i]), chance);
  }
  total = wide_sum(total);
  if (bin == 0) own_slices().at[gl_WorkGroupID.x].chance = total;
  TallyPlace tally = own_tally();
  if (counts[bin] > 0) atomicAdd(tally.sums.bins[bin].count, counts[bin]);
  if (own_bin() > 0)
    ADD_TO_HALVES(tally.sums.bins[bin].high_chance, tally.sums.bins[bin].low_chance, own_bin());
}
