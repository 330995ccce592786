#pragma once

#include "compute/device.h"
#include "tiers/residency.h"
#include "tiers/stored_experts.h"

namespace hearth::tiers {

/// Slots for experts in a GPU's memory. Layers whose experts are alike share a pool, which is a
/// stack of each of the three matrices. The first few matrices of a stack are left to Fetch. Where
/// a stack could outgrow the GPU's largest buffer, they take turns among several pools.
class GpuCache {
 public:
  /// Of a pool, for layers with so many experts.
  static int fetch_slots(int experts, int used);
  /// The pools in at most `bytes`, or at their least. They count the slots of Fetch.
  static std::vector<PoolSize> size_pools(Device& gpu, std::span<const StoredExperts> layers,
                                          uint64_t bytes, int used);

  /// It starts empty, with no memory. `gpu` and `layers` must outlive it.
  GpuCache(Device& gpu, std::span<const StoredExperts> layers, int used);

  Residency& residency() { return residency_; }
  Feed& feed() { return *feed_; }
  int fetch_slots() const { return fetch_slots_; }

  /// If that changes anything, it first waits for the GPU and the feed, and releases all holds.
  void resize(uint64_t bytes);
  /// Starts to copy each of `experts` to the slot of its move.
  void start_copies(std::span<const Move> moves, std::span<const Resident> experts);

  int matrix_in(int slot) const { return fetch_slots_ + slot; }
  Array<std::byte> stack(int layer, int part) const { return {pool_of(layer).stacks[part].get()}; }
  /// That operation with the layer's pool for weights.
  Experts reading_cache(Experts experts, int layer, Array<int32_t> table) const;

 private:
  struct Pool {
    const StoredExperts* kind;
    int matrices = 0;
    std::array<std::unique_ptr<Buffer>, StoredExperts::parts> stacks;
    std::array<std::unique_ptr<Weight>, StoredExperts::parts> weights;
  };

  const Pool& pool_of(int layer) const { return pools_[residency_.pool_of(layer)]; }

  Device& gpu_;
  std::span<const StoredExperts> layers_;
  int used_;
  int fetch_slots_;
  Residency residency_;
  std::vector<Pool> pools_;
  bool is_whole_ = true;        // no resize has been cut short
  std::unique_ptr<Feed> feed_;  // after the pools, into which it writes until it goes
};

}  // namespace hearth::tiers
