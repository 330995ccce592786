#pragma once

#include <functional>
#include <vector>

#include "tiers/heat.h"

namespace hearth::tiers {

/// Which expert is in which slot of a cache, and which is next to go. It holds no weights, and
/// knows no device. Experts are known by their keys in a Heat.
class Slots {
 public:
  static constexpr int none = -1;

  /// `heat` must outlive it.
  Slots(const Heat& heat, int count);

  int count() const { return static_cast<int>(slots_.size()); }
  int slot_of(int key) const { return slot_of_[key]; }
  int key_in(int slot) const { return slots_[slot].key; }
  bool is_held(int slot) const { return slots_[slot].holds > 0; }

  /// Up to `most` that are not held, in the order in which they should go: the empty ones, and then
  /// by their experts' heat. Those whose keys are `spared` come last.
  std::vector<int> coldest(int most, const std::function<bool(int)>& spared = {}) const;
  /// Gives a slot to an absent expert.
  void place(int key, int slot);

  /// Gives an absent expert the first empty slot, or else the coldest expert's, and holds it.
  /// `none` if all are held.
  int admit(int key);
  /// A slot keeps its expert until each hold has been released.
  void hold(int slot) { ++slots_[slot].holds; }
  void release(int slot) { --slots_[slot].holds; }
  /// Makes a slot's expert absent, whether or not it is held.
  void vacate(int slot);
  /// Adds empty slots, or takes away the last ones, which may not be held.
  void resize(int count);

 private:
  struct Slot {
    int key = none;
    int holds = 0;
  };

  const Heat& heat_;
  std::vector<Slot> slots_;
  std::vector<int> slot_of_;
};

}  // namespace hearth::tiers
