#pragma once

#include "tiers/gpu_parts.h"

namespace hearth::tiers {

/// The mixtures of a recorded decoding step, whose experts are mapped. In each layer the GPU sends
/// the host its picks, fetches its quota of those that it lacks, and computes all that it then has.
/// Meanwhile the CPU computes the rest. If there is no rest, the GPU does not wait for it. What is
/// fetched stays, in place of the layer's coldest.
///
/// Both sides know the table, the victims and the quotas, which the GPU is given only between
/// steps, so they agree without a word. The cache is improved then too, by copies that run beside
/// the next.
class RecordedMixtures {
 public:
  /// `parts` must outlive it.
  explicit RecordedMixtures(GpuParts& parts);

  /// Comes before anything else uses the cache.
  void step_aside();

  void begin_step();
  void run(int layer, const Experts& experts);
  void end_step();

 private:
  /// Waits for the last step, and mends what its failure may have left.
  void settle();
  void improve_cache();
  void rebuild_tables();
  void publish_quotas();
  Fetch fetch_for(int layer, const Experts& experts) const;
  void work(int layer, bool fetches, const Experts& translated, Exchange& exchange);
  void compute(int layer, std::span<const int32_t> experts, const Experts& translated,
               Exchange& exchange);
  /// Follows what the GPU's Fetch does to the cache.
  void keep_fetched(int layer, std::span<const int32_t> fetched);

  // Each layer has its table, and then its victims.
  size_t start_of(int layer) const {
    return static_cast<size_t>(layer) * (experts_ + parts_.cache.fetch_slots());
  }
  std::span<int32_t> table_of(int layer) {
    return std::span(tables_on_host_).subspan(start_of(layer), experts_);
  }
  std::span<int32_t> victims_of(int layer) {
    return std::span(tables_on_host_)
        .subspan(start_of(layer) + experts_, parts_.cache.fetch_slots());
  }

  GpuParts& parts_;
  int experts_;
  std::vector<int32_t> tables_on_host_, quotas_on_host_;
  OwnedArray<int32_t> tables_, quotas_, no_quotas_, completed_, left_;
  bool knows_table_ = false;
  bool gpu_is_behind_ = false;
  std::vector<Move> to_start_;
  size_t layers_unseen_ = 0;  // by the host's work, in the last step
  bool is_copying_ = false;
  unsigned steps_ = 0;

  // Kept to spare the host's work allocations.
  std::vector<int32_t> seen_, absent_, cpu_picks_, cpu_experts_;
  std::vector<Resident> wave_;
  /// For each layer and count of picks. They come last, since their work uses all the rest.
  std::map<std::pair<int, int>, std::unique_ptr<HandOff>> hand_offs_;
};

}  // namespace hearth::tiers
