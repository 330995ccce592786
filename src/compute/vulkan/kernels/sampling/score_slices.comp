#version 460
#include "compute/vulkan/kernels/sampling/score.glsl"
#include "compute/vulkan/runtime/reduce.glsl"

// Finds the likeliest tokens of a slice, and the sum of its chances.

Key keys[own_tokens];

Key highest_up_to(Key limit) {
  Key highest = no_key;
  [[unroll]] for (int i = 0; i < own_tokens; ++i)
    highest = max(highest, keys[i] <= limit ? keys[i] : no_key);
  return highest_key(highest);
}

void main() {
  const ScoreQuery query = own_query();
  [[unroll]] for (int i = 0; i < own_tokens; ++i) {
    const int token = own_token(i);
    const float logit = row_of(job.logits, query.row).at[min(token, job.logits.width - 1)];
    keys[i] = token >= job.logits.width ? no_key
              : is_finite(logit)        ? key_of(logit, token)
                                        : not_finite;
  }
  Key listed = highest_up_to(not_finite);
  float chance = 0;
  [[unroll]] for (int i = 0; i < own_tokens; ++i)
    chance += keys[i] != no_key ? exp(value_of(keys[i]) - value_of(listed)) : 0;
  chance = workgroup_sum(chance);

  ScoreSlicePlace slice = slice_at(int(gl_WorkGroupID.x));
  if (thread_index() == 0) {
    slice.found.likeliest[0] = listed;
    slice.found.chance = chance;
  }
  for (int rank = 1; rank < query.alternatives; ++rank) {
    listed = highest_up_to(max(listed, 1ul) - 1);
    if (thread_index() == 0) slice.found.likeliest[rank] = listed;
  }
}
