#pragma once

#include <span>
#include <vector>

#include "engine/sampling.h"
#include "engine/sequence.h"
#include "engine/speculation/payoff.h"

namespace hearth::speculation {

/// A reply that is being written.
struct Writing {
  Sequence& sequence;  // which has read all of the text but its last token
  std::span<const Token> text;
  const Sampling& sampling;
  int room;  // the most guesses that it could use
};

/// Guesses how replies go on. A wrong guess costs time, and changes nothing.
class Drafter {
 public:
  virtual ~Drafter() = default;

  /// Returns guesses for each reply, within its room. One that takes time asks `so_far` whether
  /// that would pay.
  virtual std::vector<Guesses> propose(std::span<const Writing> replies, const Payoff& so_far) = 0;
  /// Hears of each guess whose token has become known, verified or not, up to the first wrong one.
  virtual void learn(const Guess& guess, bool right) = 0;
};

}  // namespace hearth::speculation
