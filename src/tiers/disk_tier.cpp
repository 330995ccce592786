#include "tiers/disk_tier.h"

#include <utility>

namespace hearth::tiers {

DiskTier::DiskTier(const Manifest& manifest, const LayerRange& layers, Device& device,
                   int step_rows, uint64_t bytes, Progress& progress)
    : device_(device),
      cache_(stored_experts(manifest, layers), manifest.experts_used, bytes, progress),
      read_ahead_(device, cache_, manifest.experts_used, step_rows),
      waves_(device, manifest.experts) {}

void DiskTier::expect(int layer, const Rows& input) {
  if (const std::optional<int> place = place_of(layers(), layer)) read_ahead_.guess(*place, input);
}

void DiskTier::run(int layer, const Route& route, const Experts& experts) {
  device_.run(route);
  const std::optional<int> place = place_of(layers(), layer);
  if (!place) return device_.run(experts);
  picks_.resize(experts.out.count);
  device_.download(route.routing.experts, picks_);
  device_.wait();

  Experts routed = experts;
  read_ahead_.learn_from(*place, route, [&] {
    cache_.serve(*place, picks_, [&](std::span<const Resident> wave) {
      if (const auto shared = std::exchange(routed.shared, std::nullopt)) {
        device_.run(shared->widen);
        device_.run(shared->narrow);
      }
      if (!wave.empty()) waves_.run(routed, layers()[*place], wave);
    });
  });
}

}  // namespace hearth::tiers
