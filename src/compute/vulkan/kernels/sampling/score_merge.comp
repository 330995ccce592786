#version 460
#include "compute/vulkan/kernels/sampling/score.glsl"
#include "compute/vulkan/runtime/reduce.glsl"

// One workgroup answers a query from its slices.

struct ScoredToken {
  int token;
  float logprob;
};
VIEW(ScoredTokens, ScoredToken, 4);

/// The key of a rank, which is at most `limit`. No slice has it further down than that rank.
Key key_of_rank(int rank, Key limit) {
  Key highest = no_key;
  for (int i = thread_index(); i < job.slice_count; i += threads) {
    int place = 0;
    while (place < rank && slice_at(i).found.likeliest[place] > limit) ++place;
    highest = max(highest, slice_at(i).found.likeliest[place]);
  }
  return highest_key(highest);
}

void answer(int place, int token, float logprob) {
  const int first = int(gl_WorkGroupID.y) * (1 + max_alternatives);
  if (thread_index() == 0) ScoredTokens(job.to).at[first + place] = ScoredToken(token, logprob);
}

void main() {
  const ScoreQuery query = own_query();
  const int asked = Ints(job.tokens).at[query.token_at];
  Key listed = key_of_rank(0, not_finite);
  if (listed == not_finite || asked == no_token) {
    answer(0, no_token, 0);
    return;
  }

  const float largest = value_of(listed);
  float total = 0;
  for (int i = thread_index(); i < job.slice_count; i += threads)
    total += slice_at(i).found.chance * exp(value_of(slice_at(i).found.likeliest[0]) - largest);
  const float log_total = log(workgroup_sum(total));
  answer(0, asked, row_of(job.logits, query.row).at[asked] - largest - log_total);
  for (int rank = 0; rank < query.alternatives; ++rank) {
    if (rank > 0) listed = key_of_rank(rank, listed - 1);
    answer(1 + rank, token_of(listed), value_of(listed) - largest - log_total);
  }
}
