#pragma once

#include <mutex>

#include "base/stopwatch.h"
#include "tiers/cpu_helper.h"
#include "tiers/gpu_cache.h"
#include "tiers/mapped_experts.h"
#include "tiers/miss_costs.h"
#include "tiers/traffic.h"

namespace hearth::tiers {

/// What both kinds of step of a GpuTier work with. While a recorded step runs, it is the host's
/// work that uses them, and else the engine's thread.
struct GpuParts {
  /// Starts to copy mapped experts.
  void start_copies(std::span<const Move> moves) {
    std::vector<Resident> experts;
    experts.reserve(moves.size());
    for (const Move& move : moves) experts.push_back(mapped.at(move.layer, move.expert));
    start_copies(moves, experts);
  }

  void start_copies(std::span<const Move> moves, std::span<const Resident> experts) {
    cache.start_copies(moves, experts);
    Traffic copied;
    for (const Move& move : moves) copied.bus_bytes += layers[move.layer].bytes();
    count(copied);
  }

  /// Runs CpuHelper::compute, and learns from the time that it takes.
  void compute_on_cpu(const Experts& translated, int layer, std::span<const Resident> wave,
                      std::span<const int32_t> experts) {
    const Stopwatch watch;
    cpu.compute(translated, layers[layer], wave, experts);
    costs.learn_cpu(static_cast<double>(wave.size()), static_cast<double>(experts.size()),
                    static_cast<double>(layers[layer].bytes()), watch.seconds());
    count({.on_cpu = wave.size()});
  }

  /// Counts so many of a layer's experts as found on the GPU, and in mapped memory.
  void count_found(int layer, uint64_t on_gpu, uint64_t in_ram) {
    const uint64_t bytes = layers[layer].bytes();
    count({.on_gpu = on_gpu,
           .in_ram = in_ram,
           .gpu_bytes = on_gpu * bytes,
           .ram_bytes = in_ram * bytes});
  }

  void count(const Traffic& more) {
    const std::lock_guard lock(traffic_mutex);
    traffic = traffic + more;
  }

  Device& gpu;
  std::span<const StoredExperts> layers;
  int used;
  MissCosts costs;
  CpuHelper cpu;
  MappedExperts mapped;
  GpuCache cache;  // after the memory that its feed reads

  mutable std::mutex traffic_mutex;
  Traffic traffic;
};

}  // namespace hearth::tiers
