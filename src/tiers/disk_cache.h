#pragma once

#include <deque>
#include <functional>

#include "base/disk_reader.h"
#include "base/memory.h"
#include "tiers/slots.h"
#include "tiers/stored_experts.h"
#include "tiers/traffic.h"

namespace hearth::tiers {

/// Keeps the hottest experts in a bounded part of main memory, and reads the others from their
/// files. It knows no device, and has no thread. A layer is known by its place in `layers`.
class DiskCache {
 public:
  using Compute = std::function<void(std::span<const Resident>)>;

  /// A token picks `used` experts of a layer, and there are always slots for so many.
  DiskCache(std::vector<StoredExperts> layers, int used, uint64_t bytes,
            std::unique_ptr<DiskReader> reader);
  /// `progress` is told if the system refuses the fastest way to read.
  DiskCache(const std::vector<StoredExperts>& layers, int used, uint64_t bytes, Progress& progress)
      : DiskCache(layers, used, bytes, open_disk_reader(files_of(layers), progress)) {}

  std::span<const StoredExperts> layers() const { return layers_; }
  const Traffic& traffic() const { return traffic_; }
  Heat& heat() { return heat_; }
  /// That of each pool's slots.
  std::vector<std::span<const std::byte>> memory() const;
  /// Of experts.
  int reads_under_way();

  /// Gives memory back to the system at once, or allows more to be taken as it is needed.
  void resize(uint64_t bytes);

  /// Hands each picked expert to `compute` once, in waves: first those that are here, even if that
  /// is none, and then the others as they arrive. A wave's memory lasts until `compute` returns.
  /// If a read fails or `compute` throws, so does this, and the cache stays fit for use.
  void serve(int layer, std::span<const int32_t> picks, const Compute& compute);
  /// The same for any list of experts, which it does not count as hot for that.
  void read(int layer, std::span<const int32_t> experts, const Compute& compute);

  /// Starts to read the first `most` of these experts that are absent, and returns how many it
  /// has started. It does not wait, and a failure is left for a step that needs the expert to meet.
  int read_ahead(int layer, std::span<const int32_t> experts, int most);

 private:
  /// What a slot holds, or is about to.
  struct Content {
    Resident resident;
    int parts_awaited = 0;
    bool is_guess = false;  // it was read ahead for the next step of its layer
    std::string failure;
  };

  struct Pool {
    Pool(const Heat& heat, const PoolSize& size, int first);

    size_t slot_bytes;
    int first_tag;  // the slots of all pools are numbered through
    Pages memory;
    Slots slots;
    std::vector<Content> contents;
  };

  /// An expert that the step at hand has yet to compute with. It holds its slot, once it has one.
  struct Need {
    int expert;
    int slot;
  };

  Pool& pool_of(int layer) { return pools_[pool_numbers_[layer]]; }
  void list_needs(int layer, std::span<const int32_t> picks);
  void start_reads(int layer);
  /// Computes with the needed experts that are here.
  void run_wave(Pool& pool, const Compute& compute, bool even_if_empty);
  /// The expert's slot, which the read holds until it ends, or `none` if there is no room now.
  int start_read(int layer, int expert);
  void collect(bool wait);

  std::vector<StoredExperts> layers_;
  int used_;
  Heat heat_;
  std::deque<Pool> pools_;
  std::vector<int> pool_numbers_;       // of each layer
  std::unique_ptr<DiskReader> reader_;  // after the pools, into which it writes until it goes
  int reading_ = 0;
  Traffic traffic_;

  std::vector<Need> needs_;
  std::vector<std::pair<int, int>> guesses_;  // their layers and slots
  // Kept to spare a step allocations.
  std::vector<bool> picked_;
  std::vector<Resident> wave_;
  std::vector<DiskReader::Result> results_;
};

}  // namespace hearth::tiers
