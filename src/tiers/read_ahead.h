#pragma once

#include <optional>

#include "compute/device.h"
#include "tiers/disk_cache.h"
#include "tiers/lookahead.h"

namespace hearth::tiers {

/// Has a DiskCache read the experts that a layer's router would choose for the layer's input. The
/// router itself sees that input only after attention has added to it.
class ReadAhead {
 public:
  /// `device` and `cache` must outlive it.
  ReadAhead(Device& device, DiskCache& cache, int used, int step_rows);

  /// Leaves out the experts that are `held_elsewhere`, if that is set.
  void guess(int place, const Rows& input, const std::function<bool(int)>& held_elsewhere = {});
  /// Calls `serve`, which gets the layer's experts from the cache, and learns how the guesses went.
  void learn_from(int place, const Route& route, const std::function<void()>& serve);

 private:
  Lookahead& lookahead(int rows) { return rows <= max_decoding_rows ? decoding_ : reading_; }

  Device& device_;
  DiskCache& cache_;
  std::vector<std::optional<Route>> routes_;  // of each place, as it last ran
  Lookahead decoding_, reading_;
  int guesses_ = 0;  // that were started for the layer at hand

  OwnedArray<int32_t> guessed_experts_;
  OwnedArray<float> guessed_weights_;
  // Kept to spare a step allocations.
  std::vector<int32_t> picks_, ranked_;
  std::vector<float> weights_, votes_;
};

}  // namespace hearth::tiers
