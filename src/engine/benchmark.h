#pragma once

#include "engine/engine.h"

namespace hearth {

struct BenchmarkOptions {
  int prompt_tokens = 512;
  int decoded_tokens = 128;
  int depth = 0;  // tokens that the sequence already holds
  int repeats = 5;
  int verified_rows = 0;  // if set, tentative steps of this many cover the decoded tokens too

  int context() const;
  /// Of all the repeats.
  int64_t timed(int tokens) const { return int64_t{tokens} * repeats; }
};

/// Tokens a second. A rate that was not asked for is 0.
struct Rates {
  double prompt = 0;
  double decoding = 0;
};

struct MeasuredRates : Rates {
  tiers::Traffic prompt_traffic, decoding_traffic;  // of all the repeats
  double verifying = 0;                             // steps a second
  double guessing = 0;  // rounds of the draft head a second, if steps are verified
};

/// The median over the repeats, after a warm-up, on random tokens and without sampling.
MeasuredRates benchmark(Engine& engine, const BenchmarkOptions& options, Progress& progress);

struct BestRates : Rates {
  double bytes_read = 0;  // each second, by the devices in turn
};

/// What the hardware would allow if decoding did nothing but read each weight and cached token
/// once and rewrite the fixed state, and a prompt nothing but the multiplications that its last
/// logits depend on. `limits` are those of each of the plan's devices, whose times add.
BestRates best_possible_rates(const Manifest& manifest, const Plan& plan,
                              const BenchmarkOptions& options, Precision precision,
                              std::span<const HardwareLimits> limits);

}  // namespace hearth
