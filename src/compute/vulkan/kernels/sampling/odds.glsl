#ifndef HEARTH_VULKAN_ODDS_GLSL
#define HEARTH_VULKAN_ODDS_GLSL

// A draw's settings, applied to its range of logits. The random numbers are compute/random.h's.

#include "compute/vulkan/kernels/logarithm.glsl"
#include "compute/vulkan/kernels/sampling/sample.glsl"

const float max_noise_gap = 19.5;

SampleSettings settings;
Key best;
float sharpness;
float bins_a_unit;

// Every kernel must put a token in the same bin, so nothing that leads to one may be rearranged.
// `precise` is kept to functions of their own, since Debian's glslc can trace it back without end.

float strict_product(float a, float b) {
  precise float product = a * b;
  return product;
}

float strict_quotient(float a, float b) {
  precise float quotient = a / b;
  return quotient;
}

/// How far a token's logit lies behind the best, over the temperature.
float gap_of(Key key) {
  return strict_product(value_of(best) - value_of(key), sharpness);
}

/// Sets the variables above, and tells whether chance has any part in the draw.
bool find_odds() {
  settings = own_settings();
  Key worst = not_finite;
  best = no_key;
  for (int i = thread_index(); i < job.slice_count; i += threads) {
    best = max(best, own_slices().at[i].best);
    worst = min(worst, own_slices().at[i].worst);
  }
  best = highest_key(best);
  const float least_normal = 1.17549435e-38;
  if (best == no_key || best == not_finite || settings.temperature < least_normal) return false;
  sharpness = strict_quotient(1, settings.temperature);
  const float range = clamp(gap_of(lowest_key(worst)), 1e-30, max_noise_gap);
  bins_a_unit = strict_quotient(sample_bins, range);
  return true;
}

bool has_top_k() {
  return settings.top_k > 0 && settings.top_k < job.logits.width;
}

bool has_top_p() {
  return settings.top_p < 1;
}

/// The chance that the tokens which pass top-p must reach.
uint64_t top_p_of(uint64_t total) {
  const uint64_t share = uint(max(settings.top_p, 0) * 4294967296.0), low_bits = 0xFFFFFFFFul;
  return max((total >> 32) * share + (((total & low_bits) * share + low_bits) >> 32), 1ul);
}

/// The best token has 2^38.
uint64_t chance_of(Key key) {
  const float gap = gap_of(key);
  return key != no_key && gap < 27 ? uint64_t(exp(-gap) * 274877906944.0 + 0.5) : 0ul;
}

bool could_win(Key key) {
  return key != no_key && gap_of(key) <= max_noise_gap;
}

/// Of a token that could win. The best are in bin 0.
int bin_of(Key key) {
  return min(int(strict_product(gap_of(key), bins_a_unit)), sample_bins - 1);
}

uint64_t mix_bits(uint64_t x) {
  x += 0x9E3779B97F4A7C15ul;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ul;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EBul;
  return x ^ (x >> 31);
}

/// The highest ticket wins the draw. A token that fails min-p gets none.
Key ticket_of(Key key) {
  const float gap = gap_of(key);
  if (settings.min_p > 0 && gap > max(-log(settings.min_p), 0)) return no_key;
  const uint64_t stream = mix_bits(mix_bits(settings.seed) + settings.position);
  const uint64_t bits = mix_bits(stream + uint64_t(token_of(key)));
  const float u = float(uint(bits >> 40) | 1) * (1.0 / 16777216.0);
  // Winners have a u near 1.
  return key_of(-gap - log(u > 0.5 ? -log_one_plus(u - 1) : -log(u)), token_of(key));
}

#endif
