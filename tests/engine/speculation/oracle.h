#pragma once

#include <algorithm>

#include <gtest/gtest.h>

#include "compute/random.h"
#include "engine/speculation/speculator.h"

namespace hearth::test {

using Texts = std::vector<std::vector<Token>>;

enum class Aim { Right, Wrong, HalfRight };

constexpr std::array every_aim{Aim::Right, Aim::Wrong, Aim::HalfRight};

/// Knows how texts go on, and claims to be sure even when it is wrong on purpose.
class Oracle final : public speculation::Drafter {
 public:
  Oracle(Texts texts, Aim aim, double chance = 1)
      : texts_(std::move(texts)), aim_(aim), chance_(chance) {}

  std::vector<speculation::Guesses> propose(std::span<const speculation::Writing> replies,
                                            const speculation::Payoff& /*so_far*/) override {
    std::vector<speculation::Guesses> each;
    for (const speculation::Writing& reply : replies) {
      const auto known = std::ranges::find_if(texts_, [&](const std::vector<Token>& text) {
        return std::ranges::mismatch(reply.text, text).in1 == reply.text.end();
      });
      speculation::Guesses& guesses = each.emplace_back();
      for (size_t at = reply.text.size(); std::ssize(guesses) < reply.room; ++at) {
        const Token right = known != texts_.end() && at < known->size() ? (*known)[at] : 0;
        const bool errs = aim_ == Aim::Wrong || (aim_ == Aim::HalfRight && mix_bits(at) % 3 == 0);
        guesses.push_back({errs ? right ^ 1 : right, chance_});
      }
    }
    return each;
  }

  void learn(const speculation::Guess& /*guess*/, bool /*right*/) override {}

 private:
  Texts texts_;
  Aim aim_;
  double chance_;
};

/// The seconds of a step of so many rows.
using Clock = std::function<double(int rows)>;

inline double rows_are_free(int /*rows*/) {
  return 1000;
}

/// One whose choices do not depend on the machine. Steps are long, so drafting is next to free.
class Clocked final : public Speculator {
 public:
  Clocked(const Engine& engine, std::unique_ptr<speculation::Drafter> drafter,
          Clock clock = rows_are_free)
      : Speculator(engine, only(std::move(drafter))), clock_(std::move(clock)) {}

  void record(double /*seconds*/) override { Speculator::record(clock_(rows())); }

 private:
  static Drafters only(std::unique_ptr<speculation::Drafter> drafter) {
    Drafters drafters;
    drafters.push_back(std::move(drafter));
    return drafters;
  }

  Clock clock_;
};

/// Fails unless many tokens were drafted, and as many accepted as the aim implies.
inline void expect_counts_of(Aim aim, const DraftCounts& counts) {
  EXPECT_GT(counts.tokens, counts.drafts);
  EXPECT_EQ(counts.accepted > 0, aim != Aim::Wrong);
  EXPECT_EQ(counts.accepted < counts.tokens, aim != Aim::Right);
}

}  // namespace hearth::test
