#pragma once

#include "tiers/disk_cache.h"
#include "tiers/gpu_parts.h"
#include "tiers/tier.h"

namespace hearth::tiers {

/// The mixtures of a step that is not recorded, so that the host can wait for each router. Of the
/// picked experts that the GPU lacks, the most picked are copied to the cache's coldest slots and
/// the others go to the CPU, so that both end together. Those that the next layer will probably
/// copy are started a layer early, which keeps the bus busy while the GPU computes.
class StreamedMixtures {
 public:
  /// Without `disk`, the experts are mapped. Both must outlive it.
  StreamedMixtures(GpuParts& parts, DiskCache* disk);

  /// The GPU must be idle.
  void begin_step(const Step& step);
  void run(int layer, const Experts& experts);

 private:
  /// Holds the picked experts that are there, and leaves only the others in `picks_`.
  void sort_picks(int layer);
  void run_wave(int layer, Experts& experts, std::span<const Resident> wave);
  /// Puts those for the bus first in `wave_`, and returns how many they are.
  size_t split_wave(int layer);
  /// Starts to copy as many as there are slots for, and returns the rest.
  std::span<const Resident> stream(int layer, int rows, std::span<const Resident> wave);
  /// Has the GPU compute with those that are ready, and with the shared expert the first time.
  void launch(int layer, Experts& experts);
  void stream_ahead(int layer);

  MissCosts::Split split(int layer, std::span<const float> picks);
  void note_copies(int layer, size_t count);

  GpuParts& parts_;
  DiskCache* disk_;
  Step step_{};
  OwnedArray<int32_t> table_;
  std::vector<int32_t> ready_;  // as a table
  bool any_ready_ = false;
  std::vector<bool> streamed_ahead_;
  Stopwatch clock_;
  double bus_free_at_ = 0;  // by that clock, as far as the costs tell

  // Kept to spare a step allocations.
  std::vector<int32_t> picks_, counts_, cpu_picks_, cpu_experts_;
  std::vector<Resident> wave_;
};

}  // namespace hearth::tiers
