#include "tiers/slots.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

namespace hearth::tiers {

Slots::Slots(const Heat& heat, int count)
    : heat_(heat), slots_(count), slot_of_(heat.keys(), none) {}

// Heats do not keep their order as they fade, so there is no heap. The search takes a hundredth of
// the time of the read that follows it.
int Slots::admit(int key) {
  int chosen = none;
  float coldest = INFINITY;
  for (int slot = 0; slot < count(); ++slot) {
    const auto [resident, holds] = slots_[slot];
    if (holds > 0 || (resident != none && heat_[resident] >= coldest)) continue;
    chosen = slot;
    if (resident == none) break;
    coldest = heat_[resident];
  }
  if (chosen == none) return none;
  place(key, chosen);
  hold(chosen);
  return chosen;
}

std::vector<int> Slots::coldest(int most, const std::function<bool(int)>& spared) const {
  constexpr float hotter_than_any = 2;
  std::vector<std::pair<float, int>> ranked;
  ranked.reserve(slots_.size());
  for (int slot = 0; slot < count(); ++slot) {
    const auto [key, holds] = slots_[slot];
    if (holds > 0) continue;
    const float heat =
        key == none ? -1 : heat_[key] + (spared && spared(key) ? hotter_than_any : 0);
    ranked.emplace_back(heat, slot);
  }
  std::vector<int> slots(std::min<size_t>(most, ranked.size()));
  std::ranges::partial_sort(ranked, ranked.begin() + std::ssize(slots));
  for (size_t i = 0; i < slots.size(); ++i) slots[i] = ranked[i].second;
  return slots;
}

void Slots::place(int key, int slot) {
  vacate(slot);
  slots_[slot].key = key;
  slot_of_[key] = slot;
}

void Slots::vacate(int slot) {
  if (const int key = std::exchange(slots_[slot].key, none); key != none) slot_of_[key] = none;
}

void Slots::resize(int count) {
  for (int slot = count; slot < this->count(); ++slot) {
    if (slots_[slot].holds > 0) throw std::logic_error("a slot that is held cannot be taken away");
    vacate(slot);
  }
  slots_.resize(count);
}

}  // namespace hearth::tiers
