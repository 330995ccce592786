#pragma once

#include <vector>

#include "text/prompt.h"

namespace hearth::speculation {

struct Guess {
  Token token = 0;
  double chance = 0;  // that it is right, if those before it are
  int kind = 0;       // which only its drafter reads
};

/// Of one reply's next tokens, in order.
using Guesses = std::vector<Guess>;

/// How often some kind of guess has been right of late.
class Acceptance {
 public:
  explicit Acceptance(double expected = 0.5) : chance_(expected) {}

  double chance() const { return chance_; }
  void learn(bool right) {
    if (weight_ < memory) ++weight_;
    chance_ += ((right ? 1 : 0) - chance_) / weight_;
  }

 private:
  static constexpr int memory = 32;

  double chance_;
  int weight_ = 4;  // of what was expected, in guesses
};

}  // namespace hearth::speculation
