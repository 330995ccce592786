#pragma once

#include "tiers/read_ahead.h"
#include "tiers/tier.h"
#include "tiers/waves.h"

namespace hearth::tiers {

/// Runs some layers' experts on a device that computes in main memory, out of a DiskCache. The
/// device computes with those that are there while the disk brings the rest, and the results are
/// those of a model that is all in memory, bit for bit.
class DiskTier final : public Tier {
 public:
  /// `manifest` and `device` must outlive it. `progress` is told if the system refuses the fastest
  /// way to read.
  DiskTier(const Manifest& manifest, const LayerRange& layers, Device& device, int step_rows,
           uint64_t bytes, Progress& progress);

  std::span<const StoredExperts> layers() const override { return cache_.layers(); }
  Heat& heat() override { return cache_.heat(); }
  Traffic traffic() const override { return cache_.traffic(); }
  bool can_record() const override { return false; }  // it waits for each router
  uint64_t resize(uint64_t bytes) override {
    cache_.resize(bytes);
    return bytes;
  }

  void expect(int layer, const Rows& input) override;
  void run(int layer, const Route& route, const Experts& experts) override;

 private:
  Device& device_;
  DiskCache cache_;
  ReadAhead read_ahead_;
  WaveRunner waves_;
  std::vector<int32_t> picks_;
};

}  // namespace hearth::tiers
