#include "engine/speculation/payoff.h"

#include <algorithm>
#include <cmath>

namespace hearth::speculation {

// Any other size than the last step's is given the benefit of the doubt. So one that could be
// better is tried until its cost is known, and so is a step with no draft.
Payoff::Payoff(const StepCosts& costs, int replies, int most_rows)
    : most_rows_(most_rows), guesses_(replies) {
  for (int rows = replies; rows <= most_rows; ++rows) {
    const double hoped = costs.seconds(rows) * std::exp(-costs.doubt(rows));
    seconds_[rows] = std::max(hoped, seconds_[rows - 1]);
  }
}

void Payoff::offer(std::span<const Guesses> each) {
  for (size_t reply = 0; reply < guesses_.size(); ++reply) {
    Guesses& held = guesses_[reply];
    const double rate = best_of(each.subspan(reply, 1)).tokens_a_second;
    if (rate >= best_of({&held, 1}).tokens_a_second && !each[reply].empty()) held = each[reply];
  }
}

// A guess gives a token if it and all before it are right, so the likeliest that is left is always
// the next of some draft. Costs do not rise evenly, so every number of rows is tried.
Payoff::Choice Payoff::best_of(std::span<const Guesses> each) const {
  Choice tried{.rows = static_cast<int>(guesses_.size())};
  double tokens = tried.rows;
  tried.tokens_a_second = tokens / (seconds_[tried.rows] + spent_);
  Choice best = tried;
  std::array<double, max_decoding_rows> all_right{};
  all_right.fill(1);
  while (tried.rows < most_rows_) {
    size_t likeliest = 0;
    double chance = 0;
    for (size_t reply = 0; reply < each.size(); ++reply) {
      if (tried.lengths[reply] == std::ssize(each[reply])) continue;
      const double own = all_right[reply] * each[reply][tried.lengths[reply]].chance;
      if (own <= chance) continue;
      likeliest = reply;
      chance = own;
    }
    if (chance == 0) break;
    all_right[likeliest] = chance;
    ++tried.lengths[likeliest];
    tokens += chance;
    tried.tokens_a_second = tokens / (seconds_[++tried.rows] + spent_);
    if (tried.tokens_a_second > best.tokens_a_second) best = tried;
  }
  return best;
}

}  // namespace hearth::speculation
