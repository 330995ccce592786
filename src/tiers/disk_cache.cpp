#include "tiers/disk_cache.h"

#include <algorithm>
#include <utility>

#include "base/stopwatch.h"

namespace hearth::tiers {

DiskCache::Pool::Pool(const Heat& heat, const PoolSize& size, int first)
    : slot_bytes(size.slot_bytes),
      first_tag(first),
      memory(size.slot_bytes * size.experts),
      slots(heat, size.slots),
      contents(size.experts) {
  memory.prefer_huge_pages();  // so that a matrix is one run for the disk, and not hundreds
}

DiskCache::DiskCache(std::vector<StoredExperts> layers, int used, uint64_t bytes,
                     std::unique_ptr<DiskReader> reader)
    : layers_(std::move(layers)),
      used_(used),
      heat_(static_cast<int>(layers_.size()), layers_.at(0).count()),
      reader_(std::move(reader)) {
  const std::vector<PoolSize> sizes = size_pools(layers_, bytes, used_);
  for (int first_tag = 0; const PoolSize& size : sizes) {
    pools_.emplace_back(heat_, size, first_tag);
    first_tag += size.experts;
  }
  for (const StoredExperts& layer : layers_) {
    const auto size = std::ranges::find(sizes, layer.slot_bytes(), &PoolSize::slot_bytes);
    pool_numbers_.push_back(static_cast<int>(size - sizes.begin()));
  }
}

std::vector<std::span<const std::byte>> DiskCache::memory() const {
  std::vector<std::span<const std::byte>> runs;
  runs.reserve(pools_.size());
  for (const Pool& pool : pools_)
    runs.emplace_back(pool.memory.data(), pool.slot_bytes * pool.slots.count());
  return runs;
}

int DiskCache::reads_under_way() {
  collect(false);
  return reading_;
}

void DiskCache::resize(uint64_t bytes) {
  const std::vector<PoolSize> sizes = size_pools(layers_, bytes, used_);
  for (size_t i = 0; i < sizes.size(); ++i) {
    Pool& pool = pools_[i];
    const bool shrinks = sizes[i].slots < pool.slots.count();
    while (shrinks && reading_ > 0) collect(true);
    pool.slots.resize(sizes[i].slots);
    if (shrinks) pool.memory.release_from(pool.slot_bytes * sizes[i].slots);
  }
}

void DiskCache::serve(int layer, std::span<const int32_t> picks, const Compute& compute) {
  heat_.observe(layer, picks, used_);
  read(layer, picks, compute);
}

void DiskCache::read(int layer, std::span<const int32_t> experts, const Compute& compute) {
  Pool& pool = pool_of(layer);
  collect(false);
  try {
    list_needs(layer, experts);
    start_reads(layer);
    run_wave(pool, compute, true);
    while (!needs_.empty()) {
      start_reads(layer);  // into the slots that the last wave has let go
      const Stopwatch watch;
      collect(true);
      traffic_.waited_seconds += watch.seconds();
      run_wave(pool, compute, false);
    }
  } catch (...) {
    for (const Need& need : std::exchange(needs_, {})) {
      if (need.slot != Slots::none) pool.slots.release(need.slot);
    }
    throw;
  }
}

void DiskCache::list_needs(int layer, std::span<const int32_t> picks) {
  Pool& pool = pool_of(layer);
  picked_.assign(layers_[layer].count(), false);
  for (const int32_t expert : picks) {
    if (expert != Heat::elsewhere) picked_[expert] = true;
  }
  for (int expert = 0; expert < layers_[layer].count(); ++expert) {
    if (!picked_[expert]) continue;
    const int slot = pool.slots.slot_of(heat_.key(layer, expert));
    needs_.push_back({expert, slot});
    if (slot == Slots::none) {
      ++traffic_.missed;
      continue;
    }
    pool.slots.hold(slot);
    if (pool.contents[slot].is_guess) {
      ++traffic_.read_ahead;
    } else {
      ++traffic_.in_ram;
      traffic_.ram_bytes += layers_[layer].bytes();
    }
  }
  for (const auto& [guessed_layer, slot] : guesses_)
    pool_of(guessed_layer).contents[slot].is_guess = false;
  guesses_.clear();
}

void DiskCache::start_reads(int layer) {
  for (Need& need : needs_) {
    if (need.slot != Slots::none) continue;
    need.slot = start_read(layer, need.expert);
    if (need.slot == Slots::none) return;
    pool_of(layer).slots.hold(need.slot);
  }
}

void DiskCache::run_wave(Pool& pool, const Compute& compute, bool even_if_empty) {
  const auto has_arrived = [&](const Need& need) {
    return need.slot != Slots::none && pool.contents[need.slot].parts_awaited == 0;
  };
  wave_.clear();
  for (const Need& need : needs_) {
    if (!has_arrived(need)) continue;
    const Content& content = pool.contents[need.slot];
    if (!content.failure.empty()) throw Error(content.failure);
    wave_.push_back(content.resident);
  }
  if (wave_.empty() && !even_if_empty) return;
  compute(wave_);
  for (const Need& need : needs_) {
    if (has_arrived(need)) pool.slots.release(need.slot);
  }
  std::erase_if(needs_, has_arrived);
}

int DiskCache::read_ahead(int layer, std::span<const int32_t> experts, int most) {
  Pool& pool = pool_of(layer);
  // Guesses must not push out of a small cache what they are meant to join.
  most = std::min(most, pool.slots.count() / 4);
  int started = 0;
  for (const int32_t expert : experts) {
    if (started == most) break;
    if (pool.slots.slot_of(heat_.key(layer, expert)) != Slots::none) continue;
    const int slot = start_read(layer, expert);
    if (slot == Slots::none) break;
    pool.contents[slot].is_guess = true;
    guesses_.emplace_back(layer, slot);
    ++started;
  }
  return started;
}

int DiskCache::start_read(int layer, int expert) {
  if ((reading_ + 1) * StoredExperts::parts > DiskReader::max_reads) return Slots::none;
  Pool& pool = pool_of(layer);
  const int slot = pool.slots.admit(heat_.key(layer, expert));
  if (slot == Slots::none) return slot;

  Content& content = pool.contents[slot];
  content = {.resident = {.expert = expert}, .parts_awaited = StoredExperts::parts};
  std::array<DiskReader::Read, StoredExperts::parts> reads{};
  std::byte* room = pool.memory.data() + pool.slot_bytes * slot;
  for (int part = 0; part < StoredExperts::parts; ++part) {
    const Region& matrix = layers_[layer].stacks[part]->matrices[expert];
    reads[part] = {matrix.file(), matrix.bytes(), room, pool.first_tag + slot};
    content.resident.matrices[part] = reads[part].landing();
    room += DiskReader::room_for(matrix.bytes().size());
  }
  ++reading_;
  traffic_.disk_bytes += layers_[layer].bytes();
  reader_->start(reads);
  return slot;
}

void DiskCache::collect(bool wait) {
  if (reading_ == 0) return;
  results_.clear();
  reader_->collect(results_, wait);
  for (DiskReader::Result& result : results_) {
    Pool& pool = *std::find_if(pools_.rbegin(), pools_.rend(),
                               [&](const Pool& other) { return other.first_tag <= result.tag; });
    const int slot = result.tag - pool.first_tag;
    Content& content = pool.contents[slot];
    if (!result.failure.empty()) content.failure = std::move(result.failure);
    if (--content.parts_awaited > 0) continue;
    --reading_;
    pool.slots.release(slot);
    if (!content.failure.empty()) pool.slots.vacate(slot);
  }
}

}  // namespace hearth::tiers
