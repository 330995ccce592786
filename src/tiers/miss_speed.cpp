#include "tiers/miss_speed.h"

#include <algorithm>
#include <array>
#include <deque>

#include "tiers/gpu_parts.h"

namespace hearth::tiers {
namespace {

/// The first few experts of layers from all over a model.
struct Excerpt {
  explicit Excerpt(const Manifest& manifest) {
    const std::vector<StoredExperts> all = stored_experts(manifest, {0, manifest.layers});
    const int count = std::min(2 * manifest.experts_used, manifest.experts);
    const size_t stride = 1 + (all.size() * count * all[0].bytes() >> 30);
    for (size_t i = 0; i < all.size(); i += stride) {
      StoredExperts& layer = layers.emplace_back(all[i]);
      for (const Tensor*& stack : layer.stacks) {
        stacks.push_back({stack->type,
                          {stack->shape.columns, stack->shape.rows, count},
                          {stack->matrices.begin(), stack->matrices.begin() + count}});
        stack = &stacks.back();
      }
    }
  }

  std::deque<Tensor> stacks;
  std::vector<StoredExperts> layers;
};

/// Goes round all the experts, so that none is still in the processor's caches.
class Tour {
 public:
  explicit Tour(GpuParts& parts) : parts_(parts) {}

  void start_copies() {
    const int layer = next_layer();
    std::vector<Move> moves(parts_.used);
    for (int slot = 0; Move & move : moves) move = {layer, next_expert(), slot++};
    parts_.start_copies(moves);
  }

  void compute(int experts, int picks_of_each) {
    const int layer = next_layer();
    std::vector<Resident> wave;
    std::vector<int32_t> picks;
    while (std::ssize(wave) < std::min(experts, parts_.used)) {
      wave.push_back(parts_.mapped.at(layer, next_expert()));
      picks.insert(picks.end(), picks_of_each, wave.back().expert);
    }
    parts_.compute_on_cpu(parts_.cpu.translated({}), layer, wave, picks);
  }

 private:
  int next_layer() {
    const auto count = static_cast<int>(parts_.layers.size());
    expert_ = visits_ / count * parts_.used;
    return visits_++ % count;
  }
  int next_expert() { return expert_++ % parts_.layers[0].count(); }

  GpuParts& parts_;
  int visits_ = 0;
  int expert_ = 0;
};

}  // namespace

MissCosts measure_misses(const Manifest& manifest, Device& gpu, Device& cpu, Progress& progress) {
  const Excerpt excerpt(manifest);
  const std::span<const StoredExperts> layers = excerpt.layers;
  GpuParts parts{.gpu = gpu,
                 .layers = layers,
                 .used = manifest.experts_used,
                 .cpu = {manifest, cpu, gpu, {}},
                 .mapped = MappedExperts(layers),
                 .cache = {gpu, layers, manifest.experts_used}};
  parts.cache.resize(0);
  parts.mapped.load(*gpu.flexible_memory(), progress, [](uint64_t) {});
  Tour tour(parts);
  Feed& feed = parts.cache.feed();

  const Stopwatch on_bus;
  while (on_bus.seconds() < 0.2) {
    for (int i = 0; i < 8; ++i) tour.start_copies();
    feed.wait();
  }
  parts.costs.bus_byte = on_bus.seconds() / static_cast<double>(parts.traffic.bus_bytes);

  constexpr std::array<std::pair<int, int>, 4> jobs{{{1, 1}, {2, 1}, {4, 1}, {8, 4}}};
  for (const Stopwatch on_cpu; on_cpu.seconds() < 0.8;) {
    progress.throw_if_cancelled();
    for (const auto& [experts, picks] : jobs) {
      if (feed.idle()) tour.start_copies();
      tour.compute(experts, picks);
    }
  }
  return parts.costs;
}

}  // namespace hearth::tiers
