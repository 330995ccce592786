#pragma once

#include <map>
#include <tuple>

#include "train/backend/pool.h"

namespace hearth::train {

struct Rotary {
  double base = 0;  // 0 leaves heads as they are
  Pairing pairing = Pairing::Halves;
  int sign = 1;  // 1 turns a pair's first item towards its second

  auto operator<=>(const Rotary&) const = default;
};

/// The tables of PrepareHeads, each made when it is first asked for.
class Rotations {
 public:
  struct Tables {
    Tensor cosines, sines;
  };

  explicit Rotations(Pool& pool) : pool_(pool) {}

  const Tables& of(const Rotary& rotary, const Heads& heads);

 private:
  Pool& pool_;
  std::map<std::tuple<Rotary, int, int>, Tables> made_;
};

}  // namespace hearth::train
