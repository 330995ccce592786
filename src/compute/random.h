#pragma once

#include <cstdint>

// The random numbers of sampling, which are the same on every device.
//
// A token is drawn by the Gumbel-max rule: the winner has the largest logit / temperature -
// log(-log(u)), with u from draw(). Unlike a walk along cumulative sums, this needs no order among
// the tokens, and a small change in the logits seldom changes the winner.

namespace hearth {

/// The finalizer of SplitMix64 (Steele, Lea and Flood).
constexpr uint64_t mix_bits(uint64_t x) {
  x += 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

/// Uniform in (0, 1), on a grid of 2^23 values that a float holds exactly.
constexpr float draw(uint64_t seed, int64_t position, int32_t token) {
  const uint64_t bits = mix_bits(mix_bits(mix_bits(seed) + position) + token);
  return (static_cast<float>(bits >> 41) + 0.5F) * 0x1p-23F;
}

/// On that grid, two tokens' noise differs by less than this, so one further behind cannot win.
constexpr float max_noise_gap = 19.5F;

}  // namespace hearth
