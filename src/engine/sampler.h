#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compute/device.h"
#include "engine/sampling.h"

namespace hearth {

/// How to pick a token from one row of logits.
struct Draw {
  static constexpr int max_alternatives = Score::max_alternatives;

  int row = 0;
  std::span<const Token> history;  // all the tokens before it
  const Sampling* sampling = nullptr;
  std::span<const uint32_t> allowed = {};  // as Constraint gives them
  /// If set, the pick has its log-probability, and this many of the likeliest tokens.
  std::optional<int> alternatives = {};
  std::optional<Token> given = {};      // is scored, and nothing is drawn
  std::span<const Token> guessed = {};  // more of the history, which lies elsewhere

  int64_t position() const { return std::ssize(history) + std::ssize(guessed); }
};

/// Log-probabilities are the model's own, before any bias, mask, penalty or temperature.
struct Pick {
  struct Alternative {
    Token token;
    float logprob;
  };

  Token token = Sample::no_token;  // which it stays if the logits are not finite
  float logprob = 0;
  std::vector<Alternative> alternatives;  // the likeliest first
};

/// Picks tokens on the device that has the logits.
class Sampler {
 public:
  explicit Sampler(Device& device) : device_(device) {}

  /// One pick for each draw. Several may be from one row. It waits for the device.
  std::vector<Pick> pick(const Rows& logits, std::span<const Draw> draws);

 private:
  /// A list on the host, and room for it on the device.
  template <class T>
  struct Mirrored {
    ItemRange append(std::span<const T> more);
    Array<T> make_room(Device& device);
    Array<T> upload(Device& device);

    std::vector<T> items;
    OwnedArray<T> room;
    size_t capacity = 0;
  };

  /// Returns each draw's place in `tokens_`.
  std::vector<int> gather(const Rows& logits, std::span<const Draw> draws);
  SampleSettings gather_settings(const Draw& draw);
  void compute(const Rows& logits);

  Device& device_;
  Mirrored<SampleSettings> settings_;
  Mirrored<LogitBias> biases_;
  Mirrored<int32_t> recent_;
  Mirrored<uint32_t> masks_;
  Mirrored<int32_t> tokens_;  // those that are drawn, and then those that are given
  Mirrored<ScoreQuery> queries_;
  Mirrored<ScoredToken> scores_;
};

}  // namespace hearth
