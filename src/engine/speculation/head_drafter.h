#pragma once

#include <array>

#include "engine/engine.h"
#include "engine/speculation/drafter.h"

namespace hearth::speculation {

/// Guesses with the model's draft head, a round at a time for as long as another is likely to pay.
///
/// A guess is drawn with the reply's own settings and seed. Draws depend on the position and not on
/// what came before, so a head that agrees with the model draws the model's token at any
/// temperature.
class HeadDrafter final : public Drafter {
 public:
  /// The engine has a draft head, and must outlive it.
  explicit HeadDrafter(Engine& engine);

  std::vector<Guesses> propose(std::span<const Writing> replies, const Payoff& so_far) override;
  void learn(const Guess& guess, bool right) override;

 private:
  static constexpr int depths = max_decoding_rows - 1;
  static constexpr int confidences = 6;

  /// Whether some more rounds, with guesses as good as usual, would raise the rate.
  bool pays_to_go_on(std::vector<Guesses> each, int deepest, Payoff payoff) const;
  std::vector<Pick> run_round(std::span<const Writing> replies, std::span<const Input> inputs);
  Guess guess_of(const Pick& pick, int depth) const;

  Engine& engine_;
  std::array<Acceptance, depths> by_depth_;
  /// For first guesses, which start from the model's own state, and for later ones.
  std::array<std::array<Acceptance, confidences>, 2> by_confidence_;
  std::array<double, 5> last_rounds_{};
  double round_seconds_ = 0;
  double seconds_since_trial_ = 0;  // of decoding, about
};

}  // namespace hearth::speculation
