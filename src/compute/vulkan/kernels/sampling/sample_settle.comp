#version 460
#include "compute/vulkan/kernels/sampling/doubt.glsl"

// One workgroup finds a draw's exact cut-offs among its candidates, and names the winner.

int candidate_count;

int bit_length(uint64_t x) {
  return high_half(x) != 0 ? 33 + findMSB(high_half(x)) : 1 + findMSB(uint(x));
}

/// Shrinks a range to the candidates within it.
void tighten(inout Key low, inout Key high) {
  Key lowest = not_finite, highest = no_key;
  for (int i = thread_index(); i < candidate_count; i += threads) {
    const Key key = own_candidates().at[i];
    if (key < low || key > high) continue;
    lowest = min(lowest, key);
    highest = max(highest, key);
  }
  low = lowest_key(lowest);
  high = highest_key(highest);
}

/// A key such that the fewest candidates from the top whose chances, or whose number, reach
/// `target` are those at or above it. Each round spreads the range that holds it over the bins, and
/// keeps one.
Key cut_off(uint64_t target, bool by_chance) {
  Key low = no_key, high = not_finite;
  for (tighten(low, high); low < high; tighten(low, high)) {
    clear_own_bin();
    barrier();
    const int shift = max(bit_length(high - low) - findMSB(sample_bins), 0);
    for (int i = thread_index(); i < candidate_count; i += threads) {
      const Key key = own_candidates().at[i];
      if (key >= low && key <= high)
        add_to_bin(int((high - key) >> shift), by_chance ? chance_of(key) : 1ul);
    }
    barrier();
    const uint64_t weight = own_bin();
    const int bin = bin_that_reaches(weight, target);
    if (bin == sample_bins) return no_key;
    target -= sum_before(bin, weight);
    high -= uint64_t(bin) << shift;
    low = high - min(high - low, (1ul << shift) - 1);
  }
  return high;
}

uint64_t chance_from(Key lowest) {
  uint64_t sum = 0;
  for (int i = thread_index(); i < candidate_count; i += threads) {
    const Key key = own_candidates().at[i];
    if (key >= lowest) sum += chance_of(key);
  }
  return wide_sum(sum);
}

/// The candidates from this key up pass top-k and top-p.
Key lowest_to_pass() {
  const Doubt doubt = find_doubt();
  Key lowest = no_key;
  if (has_top_k())
    lowest = cut_off(settings.top_k - sum_before(doubt.first, tallied_count()), false);
  if (!has_top_p()) return lowest;
  const uint64_t before = sum_before(doubt.first, tallied_chance());
  const uint64_t total = has_top_k() ? before + chance_from(lowest) : doubt.total;
  return max(lowest, cut_off(top_p_of(total) - before, true));
}

Key highest_ticket() {
  Key winner = no_key;
  for (int i = thread_index(); i < job.slice_count; i += threads)
    winner = max(winner, own_slices().at[i].winner);
  const Key lowest = lowest_to_pass();
  for (int i = thread_index(); i < candidate_count; i += threads) {
    const Key key = own_candidates().at[i];
    if (key >= lowest) winner = max(winner, ticket_of(key));
  }
  return highest_key(winner);
}

void main() {
  candidate_count = int(own_tally().sums.candidate_count);
  const Key winner = find_odds() ? highest_ticket() : best;
  if (thread_index() > 0) return;
  Ints(job.to).at[own_draw()] =
      winner == no_key || winner == not_finite ? no_token : token_of(winner);
}
