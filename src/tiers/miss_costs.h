#pragma once

#include <span>

namespace hearth::tiers {

/// What an expert that a GPU lacks costs on the bus and on the CPU, in seconds. Both work at once.
/// The CPU's figures start hopeful, so that it is given work, and are learned from that work, which
/// competes with the bus for main memory.
struct MissCosts {
  double bus_byte = 1 / 25e9;
  double cpu_start = 15e-6;
  double cpu_byte = 1 / 80e9;
  double cpu_byte_and_pick = 1 / 800e9;
  bool learns = true;

  /// The experts of a layer that a step lacks.
  struct Misses {
    std::span<const float> picks;  // of each, from the most to the fewest
    double bytes;                  // of each
    double bus_backlog = 0;        // in seconds
    double most_cpu_picks = 1e9;
  };

  struct Split {
    int on_bus;  // the first so many
    double seconds;
  };

  /// The split that ends soonest.
  Split split(const Misses& misses) const;
  /// The same for experts that one row each has picked.
  Split split(int misses, double bytes) const;

  double on_cpu(double experts, double picks, double bytes) const;
  void learn_cpu(double experts, double picks, double bytes, double seconds);
};

}  // namespace hearth::tiers
