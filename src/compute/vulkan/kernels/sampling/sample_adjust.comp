#version 460
#include "compute/vulkan/kernels/sampling/sample.glsl"

// Applies a draw's biases, penalties and mask to a slice, and finds its best and worst token.

struct LogitBias {
  int token;
  float added;
};
VIEW(LogitBiases, LogitBias, 4);

shared uint added[slice_tokens];  // floats
shared uint occurrences[slice_tokens];

/// A token may have several biases, and there are no atomics on floats.
void add_bias(uint place, float bias) {
  for (uint expected = 0;;) {
    const uint sum = floatBitsToUint(uintBitsToFloat(expected) + bias);
    const uint found = atomicCompSwap(added[place], expected, sum);
    if (found == expected) return;
    expected = found;
  }
}

void gather_changes(SampleSettings settings) {
  for (int i = thread_index(); i < slice_tokens; i += threads) added[i] = occurrences[i] = 0;
  barrier();
  const uint first_token = gl_WorkGroupID.x * slice_tokens;
  for (int i = thread_index(); i < settings.biases.count; i += threads) {
    const LogitBias bias = LogitBiases(job.biases).at[settings.biases.first + i];
    const uint place = uint(bias.token) - first_token;
    if (place < slice_tokens) add_bias(place, bias.added);
  }
  for (int i = thread_index(); i < settings.recent.count; i += threads) {
    const uint place = Words(job.recent).at[settings.recent.first + i] - first_token;
    if (place < slice_tokens) atomicAdd(occurrences[place], 1);
  }
  barrier();
}

float adjust(SampleSettings settings, float logit, int place) {
  logit += uintBitsToFloat(added[place]);
  if (occurrences[place] == 0) return logit;
  logit = logit > 0 ? logit / settings.repeat_penalty : logit * settings.repeat_penalty;
  return logit - (settings.presence_penalty + occurrences[place] * settings.frequency_penalty);
}

/// The word that has a token's bit.
uint mask_word(ItemRange mask, int token) {
  if (token / 32 < mask.count) return Words(job.masks).at[mask.first + token / 32];
  return mask.count == 0 ? ~0u : 0u;
}

void clear_tally() {
  const int bin = thread_index();
  TallyPlace tally = own_tally();
  tally.sums.bins[bin] = SampleBin(0, 0, 0);
  if (bin == 0) tally.sums.candidate_count = 0;
}

void main() {
  const SampleSettings settings = own_settings();
  float logits[own_tokens];
  uint mask_words[own_tokens];
  [[unroll]] for (int i = 0; i < own_tokens; ++i) {
    logits[i] = row_of(job.logits, settings.row).at[min(own_token(i), job.logits.width - 1)];
    mask_words[i] = mask_word(settings.mask, own_token(i));
  }
  gather_changes(settings);

  Key best = no_key, worst = not_finite;
  [[unroll]] for (int i = 0; i < own_tokens; ++i) {
    const int token = own_token(i);
    if (token >= job.logits.width) continue;
    const float logit = adjust(settings, logits[i], i * threads + thread_index());
    const Key key = (mask_words[i] >> (token & 31) & 1) != 0 ? key_of(logit, token) : no_key;
    adjusted_logits().at[token] = high_half(key);
    best = is_finite(logit) ? max(best, key) : not_finite;
    if (key != no_key) worst = min(worst, key);
  }
  best = highest_key(best);
  worst = lowest_key(worst);
  if (thread_index() == 0) own_slices().at[gl_WorkGroupID.x] = SampleSlice(best, worst, 0, no_key);
  if (gl_WorkGroupID.x == 0) clear_tally();
}
