#include "train/tape/rotations.h"

#include <cmath>

namespace hearth::train {

const Rotations::Tables& Rotations::of(const Rotary& rotary, const Heads& heads) {
  Tables& tables = made_[{rotary, heads.context, heads.size}];
  if (tables.cosines || rotary.base == 0) return tables;

  const int half = heads.size / 2;
  std::vector<float> cosines(size_t{1} * heads.context * heads.size), sines(cosines.size());
  for (int pair = 0; pair < half; ++pair) {
    const double speed = rotary.sign * std::pow(rotary.base, -1.0 * pair / half);
    const bool by_halves = rotary.pairing == Pairing::Halves;
    for (int t = 0; t < heads.context; ++t) {
      const size_t first = size_t{1} * t * heads.size + (by_halves ? pair : 2 * pair);
      const size_t second = first + (by_halves ? half : 1);
      cosines[first] = cosines[second] = static_cast<float>(std::cos(t * speed));
      sines[second] = static_cast<float>(std::sin(t * speed));
      sines[first] = -sines[second];
    }
  }
  Tables made{pool_.take(heads.context, heads.size, Item::Float),
              pool_.take(heads.context, heads.size, Item::Float)};
  upload(pool_.backend(), made.cosines, cosines);
  upload(pool_.backend(), made.sines, sines);
  return tables = std::move(made);
}

}  // namespace hearth::train
