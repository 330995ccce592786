#include "tiers/miss_costs.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace hearth::tiers {
namespace {

// Of a hand-off's round trip, what the GPU's own experts do not hide.
constexpr double exchange_seconds = 15e-6;

}  // namespace

double MissCosts::on_cpu(double experts, double picks, double bytes) const {
  return cpu_start + bytes * (experts * cpu_byte + picks * cpu_byte_and_pick);
}

MissCosts::Split MissCosts::split(const Misses& misses) const {
  const auto count = static_cast<int>(misses.picks.size());
  const auto on_bus = [&](int experts) {
    return misses.bus_backlog + experts * misses.bytes * bus_byte;
  };
  Split best{count, on_bus(count)};
  double picks = 0;
  for (int first = count - 1; first >= 0; --first) {
    picks += misses.picks[first];
    if (picks > misses.most_cpu_picks) break;
    const double seconds =
        std::max(on_bus(first), exchange_seconds + on_cpu(count - first, picks, misses.bytes));
    if (seconds < best.seconds) best = {first, seconds};
  }
  return best;
}

MissCosts::Split MissCosts::split(int misses, double bytes) const {
  return split({std::vector(misses, 1.0F), bytes});
}

// Each term takes its share of the error. One piece of work that was held up moves them little.
void MissCosts::learn_cpu(double experts, double picks, double bytes, double seconds) {
  if (!learns) return;
  constexpr double rate = 1.0 / 8;
  const double expected = on_cpu(experts, picks, bytes);
  const double step = rate * std::clamp(seconds / expected - 1, -0.5, 0.5) / expected;
  cpu_start *= 1 + step * cpu_start;
  cpu_byte *= 1 + step * bytes * experts * cpu_byte;
  cpu_byte_and_pick *= 1 + step * bytes * picks * cpu_byte_and_pick;
}

}  // namespace hearth::tiers
