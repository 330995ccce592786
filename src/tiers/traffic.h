#pragma once

#include <cstdint>
#include <functional>

namespace hearth::tiers {

/// Where experts were found when they were needed. An expert counts once in a step, however many
/// rows pick it.
struct Traffic {
  uint64_t on_gpu = 0;
  uint64_t in_ram = 0;
  uint64_t read_ahead = 0;  // they were read, or being read, on a guess
  uint64_t missed = 0;
  uint64_t on_cpu = 0;        // of a GPU's misses, those that were computed there, and not copied
  uint64_t gpu_bytes = 0;     // of those on the GPU
  uint64_t ram_bytes = 0;     // of those in RAM
  uint64_t bus_bytes = 0;     // all that went to the GPU
  uint64_t disk_bytes = 0;    // wrong guesses included
  double waited_seconds = 0;  // for the disk, with nothing to compute

  uint64_t needed() const { return on_gpu + in_ram + read_ahead + missed; }
  /// A count as a share of those needed.
  double share(uint64_t count) const {
    return needed() > 0 ? static_cast<double>(count) / static_cast<double>(needed()) : 0;
  }

  Traffic operator+(const Traffic& more) const { return combined(more, std::plus()); }
  Traffic operator-(const Traffic& earlier) const { return combined(earlier, std::minus()); }

 private:
  template <class Combine>
  Traffic combined(const Traffic& other, Combine both) const {
    return {both(on_gpu, other.on_gpu),         both(in_ram, other.in_ram),
            both(read_ahead, other.read_ahead), both(missed, other.missed),
            both(on_cpu, other.on_cpu),         both(gpu_bytes, other.gpu_bytes),
            both(ram_bytes, other.ram_bytes),   both(bus_bytes, other.bus_bytes),
            both(disk_bytes, other.disk_bytes), both(waited_seconds, other.waited_seconds)};
  }
};

}  // namespace hearth::tiers
