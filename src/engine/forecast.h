#pragma once

#include "engine/benchmark.h"
#include "engine/profile.h"
#include "tiers/stored_experts.h"

// The speed that a plan will have, known without loading the model.

namespace hearth {

struct Rehearsal {
  Rates at_hand;                         // at a short context, with no expert missed
  std::vector<tiers::MissCosts> misses;  // of each share; only for one with a GPU's cache
};

/// Times the plan's devices on the model with zeros for weights, which share about 1 GiB of main
/// memory. But a GPU's misses are timed on the model's own experts, if it `has_weights`.
Rehearsal rehearse(const Model& model, bool has_weights, Plan plan, Progress& progress);

/// The main memory that those weights take.
uint64_t stand_in_bytes(const Manifest& manifest);

// The pools of a share's caches of experts, while the state is small. None if it has no such cache.
std::vector<tiers::PoolSize> cache_pools(const Manifest& manifest, const Share& share);
std::vector<tiers::PoolSize> gpu_cache_pools(const Manifest& manifest, const Share& share);

/// The rates once the experts that are missing have to cross a GPU's bus, or come from a disk that
/// reads so many bytes a second. What the profile leaves unexplained is taken to be even routing,
/// which is the worst case.
Rates with_misses(const Rehearsal& rehearsal, const Manifest& manifest, const Plan& plan,
                  const Profile& profile, double disk_rate);

}  // namespace hearth
