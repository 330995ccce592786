#pragma once

#include <vector>

#include "tiers/slots.h"

namespace hearth::tiers {

/// An expert that has been given a slot, and has yet to be copied there.
struct Move {
  int layer;
  int expert;
  int slot;
};

/// The policy of a GPU's cache: which experts it holds, and which it takes in next. It knows no
/// device and no weights. A slot that is given out is held until release_all().
class Residency {
 public:
  /// Each layer's experts go in one of the pools, which start with no slots.
  Residency(std::vector<int> pool_of_layer, int experts, int used);

  Heat& heat() { return heat_; }
  int pool_of(int layer) const { return pool_of_layer_[layer]; }
  /// Or Slots::none.
  int slot_of(int layer, int expert) const {
    return pools_[pool_of(layer)].slot_of(heat_.key(layer, expert));
  }
  bool is_held(int layer, int slot) const { return pools_[pool_of(layer)].is_held(slot); }

  void observe(int layer, std::span<const int32_t> picks) { heat_.observe(layer, picks, used_); }
  /// Nothing may be held.
  void resize(int pool, int slots) { pools_[pool].resize(slots); }
  void hold(int layer, int slot);
  void release_all();

  /// Puts the hottest absent experts in the empty slots, and in place of those that are enough
  /// colder to pay for the copy. It makes up to `most` moves in each pool.
  std::vector<Move> improve(int most);
  /// The heat above which an absent expert of this layer would be taken in.
  float heat_to_enter(int layer) const;

  /// The coldest of a layer's experts that are there, in whose place those that a step fetches may
  /// stay. What is left of the list is -1.
  void list_victims(int layer, std::span<int32_t> victims) const;
  /// Gives a victim's slot to an expert. False if that has one already, and the slot is left empty.
  bool replace(int layer, int victim, int expert);
  void evict(int layer, int expert);

  /// Gives slots to the first of these absent experts, as many as it can. They are for a step of
  /// `rows`, so it spares what that will probably pick in the layers from `next_layer` on.
  std::vector<Move> admit(int layer, std::span<const int32_t> experts, int rows, int next_layer);

 private:
  float heat_to_displace(const Slots& pool, int slot) const;
  Move move(int key, int slot);

  std::vector<int> pool_of_layer_;
  int experts_;
  int used_;
  Heat heat_;
  std::vector<Slots> pools_;
  std::vector<std::pair<int, int>> holds_;  // their pools and slots
};

}  // namespace hearth::tiers
