#pragma once

#include "compute/device.h"
#include "tiers/stored_experts.h"

namespace hearth::tiers {

/// Runs a few experts at a time, where they lie, on a device that computes in main memory.
class WaveRunner {
 public:
  /// `device` must outlive it.
  WaveRunner(Device& device, int experts)
      : device_(device), table_(device, experts), table_on_host_(experts) {}

  /// Writes the rows of `experts` that are routed to the wave, and waits for them.
  void run(Experts experts, const StoredExperts& stored, std::span<const Resident> wave);

 private:
  Device& device_;
  OwnedArray<int32_t> table_;
  std::vector<int32_t> table_on_host_;
};

}  // namespace hearth::tiers
