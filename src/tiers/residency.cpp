#include "tiers/residency.h"

#include <algorithm>
#include <cmath>

namespace hearth::tiers {
namespace {

// A copy costs about what one miss does. A gain of this many picks a token repays that within 256
// tokens.
constexpr float least_gain = 1.0F / 256;
// The heats of experts that are picked equally often differ by up to about so much.
constexpr float noise = 1.5F;

}  // namespace

Residency::Residency(std::vector<int> pool_of_layer, int experts, int used)
    : pool_of_layer_(std::move(pool_of_layer)),
      experts_(experts),
      used_(used),
      heat_(static_cast<int>(pool_of_layer_.size()), experts) {
  for (int pool = 0; pool <= std::ranges::max(pool_of_layer_); ++pool)
    pools_.emplace_back(heat_, 0);
}

void Residency::hold(int layer, int slot) {
  pools_[pool_of(layer)].hold(slot);
  holds_.emplace_back(pool_of(layer), slot);
}

void Residency::release_all() {
  for (const auto& [pool, slot] : holds_) pools_[pool].release(slot);
  holds_.clear();
}

float Residency::heat_to_displace(const Slots& pool, int slot) const {
  const int key = pool.key_in(slot);
  return key == Slots::none ? -1 : noise * heat_[key] + least_gain;
}

float Residency::heat_to_enter(int layer) const {
  const Slots& pool = pools_[pool_of(layer)];
  const std::vector<int> coldest = pool.coldest(1);
  return coldest.empty() ? INFINITY : heat_to_displace(pool, coldest[0]);
}

Move Residency::move(int key, int slot) {
  const int layer = key / experts_;
  pools_[pool_of(layer)].place(key, slot);
  hold(layer, slot);
  return {layer, key % experts_, slot};
}

std::vector<Move> Residency::improve(int most) {
  std::vector<Move> moves;
  std::vector<int> hottest;
  for (const Slots& pool : pools_) {
    const std::vector<int> coldest = pool.coldest(most);
    if (coldest.empty()) continue;
    const float least = heat_to_displace(pool, coldest[0]);
    hottest.clear();
    for (int layer = 0; layer < std::ssize(pool_of_layer_); ++layer) {
      if (&pools_[pool_of(layer)] != &pool) continue;
      for (int key = heat_.key(layer, 0); key < heat_.key(layer + 1, 0); ++key) {
        if (heat_[key] > least && pool.slot_of(key) == Slots::none) hottest.push_back(key);
      }
    }
    // Of equals the lowest experts come first, which fills all layers alike.
    const auto count = std::min(std::ssize(hottest), std::ssize(coldest));
    std::ranges::partial_sort(hottest, hottest.begin() + count, {}, [&](int key) {
      return std::tuple(-heat_[key], key % experts_, key);
    });
    for (int i = 0; i < count && heat_[hottest[i]] > heat_to_displace(pool, coldest[i]); ++i)
      moves.push_back(move(hottest[i], coldest[i]));
  }
  return moves;
}

void Residency::list_victims(int layer, std::span<int32_t> victims) const {
  const auto heat_of = [&](int32_t expert) {
    return expert < 0 ? INFINITY : heat_[heat_.key(layer, expert)];
  };
  std::ranges::fill(victims, -1);
  for (int32_t expert = 0; expert < experts_; ++expert) {
    const int slot = slot_of(layer, expert);
    if (slot == Slots::none || heat_of(expert) >= heat_of(victims.back()) || is_held(layer, slot))
      continue;
    const auto place = std::ranges::upper_bound(victims, heat_of(expert), {}, heat_of);
    std::shift_right(place, victims.end(), 1);
    *place = expert;
  }
}

bool Residency::replace(int layer, int victim, int expert) {
  Slots& pool = pools_[pool_of(layer)];
  const int slot = slot_of(layer, victim);
  pool.vacate(slot);
  if (slot_of(layer, expert) != Slots::none) return false;
  pool.place(heat_.key(layer, expert), slot);
  return true;
}

void Residency::evict(int layer, int expert) {
  const int slot = slot_of(layer, expert);
  if (slot != Slots::none) pools_[pool_of(layer)].vacate(slot);
}

std::vector<Move> Residency::admit(int layer, std::span<const int32_t> experts, int rows,
                                   int next_layer) {
  if (experts.empty()) return {};
  constexpr float likely_picks = 0.5F;
  std::vector<float> floors(pool_of_layer_.size());
  for (int ahead = next_layer; ahead < std::ssize(floors); ++ahead)
    floors[ahead] = heat_.unexplained(ahead, used_);
  const auto is_awaited = [&](int key) {
    return key >= heat_.key(next_layer, 0) &&
           (heat_[key] + floors[key / experts_]) * static_cast<float>(rows) >= likely_picks;
  };
  std::vector<Move> moves;
  for (const int slot :
       pools_[pool_of(layer)].coldest(static_cast<int>(experts.size()), is_awaited))
    moves.push_back(move(heat_.key(layer, experts[moves.size()]), slot));
  return moves;
}

}  // namespace hearth::tiers
