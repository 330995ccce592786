#version 460
#include "compute/vulkan/kernels/sampling/doubt.glsl"

// Holds the draw among a slice's tokens that are sure to pass the cut-offs, and lists those in
// doubt as candidates.

void main() {
  Key keys[own_tokens];
  load_keys(keys);
  if (!find_odds()) return;
  const Doubt doubt = find_doubt();

  Key winner = no_key;
  uint doubtful = 0;  // a bit for each of this thread's tokens
  [[unroll]] for (int i = 0; i < own_tokens; ++i) {
    if (!could_win(keys[i])) continue;
    const int bin = bin_of(keys[i]);
    if (bin < doubt.first) {
      winner = max(winner, ticket_of(keys[i]));
    } else if (bin <= doubt.last) {
      doubtful |= 1u << i;
    }
  }
  TallyPlace tally = own_tally();
  uint place = 0;
  if (doubtful != 0) place = atomicAdd(tally.sums.candidate_count, bitCount(doubtful));
  [[unroll]] for (int i = 0; i < own_tokens; ++i) {
    if ((doubtful >> i & 1) != 0) own_candidates().at[place++] = keys[i];
  }
  winner = highest_key(winner);
  if (thread_index() == 0) own_slices().at[gl_WorkGroupID.x].winner = winner;
}
