#pragma once

#include <array>

#include "engine/speculation/drafter.h"

namespace hearth::speculation {

/// An earlier place where a text's last tokens stood too.
struct Echo {
  static constexpr int longest = 64;

  int end = 0;     // the token here followed them
  int length = 0;  // 0 if there is no such place
};

/// The longest one, counted up to Echo::longest, and of equals the latest.
Echo find_echo(std::span<const Token> text);

/// Guesses that a text goes on as it did before, as when a model copies from its prompt. It learns
/// how often that is right for each length of echo.
class Lookup final : public Drafter {
 public:
  Lookup();

  std::vector<Guesses> propose(std::span<const Writing> replies, const Payoff& so_far) override;
  void learn(const Guess& guess, bool right) override { acceptance_[guess.kind].learn(right); }

 private:
  static constexpr int kinds = 9;

  std::array<Acceptance, kinds> acceptance_;
};

}  // namespace hearth::speculation
