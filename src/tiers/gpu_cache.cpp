#include "tiers/gpu_cache.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace hearth::tiers {
namespace {

/// Layers whose experts are alike have the same number.
std::vector<int> kind_numbers(std::span<const StoredExperts> layers) {
  const auto are_alike = [](const Tensor* one, const Tensor* other) {
    return one->type == other->type && one->shape == other->shape;
  };
  std::vector<const StoredExperts*> kinds;
  std::vector<int> numbers;
  for (const StoredExperts& layer : layers) {
    const auto kind = std::ranges::find_if(kinds, [&](const StoredExperts* other) {
      return std::ranges::equal(layer.stacks, other->stacks, are_alike);
    });
    numbers.push_back(static_cast<int>(kind - kinds.begin()));
    if (kind == kinds.end()) kinds.push_back(&layer);
  }
  return numbers;
}

/// The slots that a pool's stacks have room for, if each is as large as a buffer can be.
uint64_t most_slots(uint64_t largest_buffer, const StoredExperts& layer) {
  const size_t matrix =
      std::max({layer.matrix_bytes(0), layer.matrix_bytes(1), layer.matrix_bytes(2)});
  return std::max<uint64_t>(largest_buffer / matrix, 1);
}

/// Pools are numbered in the order of their first layers. The layers of a kind are dealt out to as
/// few as can take their part of all the GPU's memory.
std::vector<int> pool_numbers(Device& gpu, std::span<const StoredExperts> layers) {
  const uint64_t largest_buffer = gpu.flexible_memory()->largest_buffer();
  const std::vector<int> kinds = kind_numbers(layers);
  const double part =
      std::min(1.0, static_cast<double>(gpu.memory()) / static_cast<double>(all_bytes(layers)));
  std::map<int, int> dealt;                  // the layers of each kind so far
  std::map<std::pair<int, int>, int> pools;  // by their kind and their turn
  std::vector<int> numbers;
  for (size_t i = 0; i < layers.size(); ++i) {
    const double slots =
        part * layers[i].count() * static_cast<double>(std::ranges::count(kinds, kinds[i]));
    const auto turns = static_cast<int>(
        std::ceil(slots / static_cast<double>(most_slots(largest_buffer, layers[i]))));
    const std::pair key(kinds[i], dealt[kinds[i]]++ % std::max(turns, 1));
    numbers.push_back(pools.emplace(key, pools.size()).first->second);
  }
  return numbers;
}

}  // namespace

int GpuCache::fetch_slots(int experts, int used) {
  return std::clamp(experts / 16, 1, 2 * used);
}

std::vector<PoolSize> GpuCache::size_pools(Device& gpu, std::span<const StoredExperts> layers,
                                           uint64_t bytes, int used) {
  if (layers.empty()) return {};
  const int for_fetch = fetch_slots(layers[0].count(), used);
  const int least = for_fetch + used;
  std::vector<PoolSize> pools;
  std::vector<uint64_t> limits;
  for (size_t layer = 0; const int number : pool_numbers(gpu, layers)) {
    if (number == std::ssize(pools)) {
      pools.push_back({layers[layer].bytes(), for_fetch, 0});
      limits.push_back(std::max<uint64_t>(
          most_slots(gpu.flexible_memory()->largest_buffer(), layers[layer]), least));
    }
    pools[number].experts += layers[layer++].count();
  }
  pools = share_out(std::move(pools), bytes, least);
  for (size_t i = 0; PoolSize & pool : pools)
    pool.slots = static_cast<int>(std::min<uint64_t>(pool.slots, limits[i++]));
  return pools;
}

GpuCache::GpuCache(Device& gpu, std::span<const StoredExperts> layers, int used)
    : gpu_(gpu),
      layers_(layers),
      used_(used),
      fetch_slots_(fetch_slots(layers[0].count(), used)),
      residency_(pool_numbers(gpu, layers), layers[0].count(), used),
      feed_(gpu.flexible_memory()->open_feed()) {
  FlexibleMemory& memory = *gpu.flexible_memory();
  const std::vector<PoolSize> sizes = size_pools(gpu, layers, UINT64_MAX, used);
  for (int layer = 0; layer < std::ssize(layers); ++layer) {
    if (residency_.pool_of(layer) < std::ssize(pools_)) continue;
    const int most = sizes[pools_.size()].slots;
    Pool& pool = pools_.emplace_back(Pool{&layers[layer]});
    for (int part = 0; part < StoredExperts::parts; ++part) {
      const Tensor& stack = *pool.kind->stacks[part];
      pool.stacks[part] = memory.reserve(most * pool.kind->matrix_bytes(part));
      pool.weights[part] = memory.weight_in(*pool.stacks[part], stack.type,
                                            {stack.shape.columns, stack.shape.rows, most});
    }
  }
}

void GpuCache::resize(uint64_t bytes) {
  const std::vector<PoolSize> sizes = size_pools(gpu_, layers_, bytes, used_);
  if (is_whole_ && std::ranges::equal(sizes, pools_, {}, &PoolSize::slots, &Pool::matrices)) return;
  is_whole_ = false;
  gpu_.wait();
  feed_->wait();
  residency_.release_all();
  for (int number = 0; Pool & pool : pools_) {
    const int matrices = sizes[number].slots;
    // If the memory cannot be had, no slot may be without it.
    pool.matrices = std::min(pool.matrices, matrices);
    residency_.resize(number, std::max(pool.matrices - fetch_slots_, 0));
    for (int part = 0; part < StoredExperts::parts; ++part)
      gpu_.flexible_memory()->resize(*pool.stacks[part], matrices * pool.kind->matrix_bytes(part));
    pool.matrices = matrices;
    residency_.resize(number++, matrices - fetch_slots_);
  }
  is_whole_ = true;
}

void GpuCache::start_copies(std::span<const Move> moves, std::span<const Resident> experts) {
  if (moves.empty()) return;
  std::vector<Transfer> transfers;
  transfers.reserve(moves.size() * StoredExperts::parts);
  for (size_t i = 0; i < moves.size(); ++i) {
    for (int part = 0; const std::span<const std::byte> matrix : experts[i].matrices) {
      transfers.push_back(
          {matrix, stack(moves[i].layer, part++) + matrix_in(moves[i].slot) * matrix.size()});
    }
  }
  try {
    feed_->start(transfers);
  } catch (...) {
    for (const Move& move : moves) residency_.evict(move.layer, move.expert);
    throw;
  }
}

Experts GpuCache::reading_cache(Experts experts, int layer, Array<int32_t> table) const {
  const Pool& pool = pool_of(layer);
  experts.table = table;
  experts.table_size = pool.kind->count();
  experts.gate = pool.weights[0].get();
  experts.up = pool.weights[1].get();
  experts.down = pool.weights[2].get();
  return experts;
}

}  // namespace hearth::tiers
