#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "engine/engine.h"
#include "engine/speculation/counts.h"
#include "engine/speculation/drafter.h"

namespace hearth {

/// Adds drafts to an engine's decoding steps, as far as they pay. A draft's token is accepted if it
/// is the one that is picked at its position, so a reply is the same with any drafts or none.
class Speculator {
 public:
  using Writing = speculation::Writing;
  using Drafters = std::vector<std::unique_ptr<speculation::Drafter>>;
  using Make = std::function<std::unique_ptr<Speculator>(Engine&)>;

  /// With lookup, and with the draft head if the engine has one.
  static std::unique_ptr<Speculator> open(Engine& engine);

  /// The drafters are asked in turn, so the cheapest comes first. The engine must outlive it.
  Speculator(const Engine& engine, Drafters drafters);
  virtual ~Speculator() = default;

  /// The most guesses for a text, beside `replies` - 1 others, that may get `wanted` more tokens.
  int room_for(size_t length, std::optional<int64_t> wanted, size_t replies) const;

  // A step in which some replies get a token, and nothing is read. These come in order.

  /// Returns each reply's input, which lasts until the next call: its last token and its draft.
  std::span<const Input> draft(std::span<const Writing> replies);
  /// From the start of forward() until the picks came.
  virtual void record(double seconds);
  /// For each reply, with the tokens that it got. Takes back the rest of its draft.
  DraftCounts conclude(size_t reply, std::span<const Token> picked);

 protected:
  int rows() const { return rows_; }

 private:
  /// The step is like the last if it has as many replies, and they are hardly longer.
  void note_what_is_written(std::span<const Writing> replies);

  int context_;
  int most_rows_;
  Drafters drafters_;
  speculation::StepCosts costs_;
  int64_t length_ = 0;  // of all the replies

  // Of the step.
  std::vector<std::vector<speculation::Guesses>> proposals_;  // by drafter, and then by reply
  std::vector<Token> tokens_;
  std::vector<Input> inputs_;
  int rows_ = 0;
};

/// How many of the picks from a draft's rows count: up to the first that the draft did not guess.
size_t standing_picks(std::span<const Pick> picks, std::span<const Token> draft);

}  // namespace hearth
