#pragma once

#include <array>
#include <span>
#include <vector>

#include "engine/speculation/guess.h"
#include "engine/speculation/step_costs.h"

namespace hearth::speculation {

/// The best guesses so far for each reply of a step, and how many of them are worth verifying.
class Payoff {
 public:
  struct Choice {
    std::array<int, max_decoding_rows> lengths{};  // of each reply's draft
    int rows = 0;
    double tokens_a_second = 0;
  };

  /// Each reply takes a row, and their drafts share the rest of `most_rows`.
  Payoff(const StepCosts& costs, int replies, int most_rows);

  /// Takes each reply's guesses if they promise more than those that it has.
  void offer(std::span<const Guesses> each);
  void spend(double drafting_seconds) { spent_ += drafting_seconds; }

  const Guesses& guesses(size_t reply) const { return guesses_[reply]; }
  /// The lengths that give the most tokens a second.
  Choice best() const { return best_of(guesses_); }
  /// The rate without any draft.
  double plain_rate() const { return best_of({}).tokens_a_second; }

 private:
  Choice best_of(std::span<const Guesses> each) const;

  std::array<double, max_decoding_rows + 1> seconds_{};  // by rows
  int most_rows_;
  double spent_ = 0;
  std::vector<Guesses> guesses_;
};

}  // namespace hearth::speculation
