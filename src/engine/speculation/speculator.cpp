#include "engine/speculation/speculator.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "base/stopwatch.h"
#include "engine/speculation/head_drafter.h"
#include "engine/speculation/lookup.h"

namespace hearth {

using speculation::Guesses;
using speculation::Payoff;

std::unique_ptr<Speculator> Speculator::open(Engine& engine) {
  Drafters drafters;
  drafters.push_back(std::make_unique<speculation::Lookup>());
  if (engine.model().manifest.draft)
    drafters.push_back(std::make_unique<speculation::HeadDrafter>(engine));
  return std::make_unique<Speculator>(engine, std::move(drafters));
}

Speculator::Speculator(const Engine& engine, Drafters drafters)
    : context_(engine.context()),
      most_rows_(std::min(max_decoding_rows, engine.step_rows())),
      drafters_(std::move(drafters)) {
  tokens_.reserve(max_decoding_rows);  // the inputs point into it
}

// Past max_decoding_rows, a row's result would depend on the others.
int Speculator::room_for(size_t length, std::optional<int64_t> wanted, size_t replies) const {
  return static_cast<int>(std::max<int64_t>(
      0, std::min({most_rows_ - static_cast<int64_t>(replies),
                   context_ - static_cast<int64_t>(length), wanted.value_or(INT64_MAX) - 1})));
}

std::span<const Input> Speculator::draft(std::span<const Writing> replies) {
  if (replies.empty() || std::ssize(replies) > most_rows_)
    throw std::invalid_argument("drafts are for the replies of a decoding step");
  note_what_is_written(replies);
  Payoff payoff(costs_, static_cast<int>(replies.size()), most_rows_);
  proposals_.clear();
  for (size_t i = 0; costs_.are_known() && i < drafters_.size(); ++i) {
    const Stopwatch watch;
    proposals_.push_back(drafters_[i]->propose(replies, payoff));
    payoff.spend(watch.seconds());
    payoff.offer(proposals_.back());
  }
  const Payoff::Choice choice = payoff.best();

  tokens_.clear();
  inputs_.clear();
  for (size_t reply = 0; reply < replies.size(); ++reply) {
    const int length = choice.lengths[reply];
    tokens_.push_back(replies[reply].text.back());
    for (int i = 0; i < length; ++i) tokens_.push_back(payoff.guesses(reply)[i].token);
    inputs_.push_back({replies[reply].sequence, std::span(tokens_).last(1 + length),
                       Input::Logits::All, /*tentative=*/length > 0});
  }
  rows_ = static_cast<int>(tokens_.size());
  return inputs_;
}

void Speculator::note_what_is_written(std::span<const Writing> replies) {
  int64_t length = 0;
  for (const Writing& reply : replies) length += std::ssize(reply.text);
  const int64_t added = length - std::exchange(length_, length);
  if (replies.size() != inputs_.size() || added < 0 || added > rows_) costs_.expect_a_jump();
}

void Speculator::record(double seconds) {
  costs_.record(rows_, seconds);
}

DraftCounts Speculator::conclude(size_t reply, std::span<const Token> picked) {
  for (size_t drafter = 0; drafter < proposals_.size(); ++drafter) {
    const Guesses& guesses = proposals_[drafter][reply];
    bool right = true;
    for (size_t i = 0; right && i < std::min(guesses.size(), picked.size()); ++i) {
      right = guesses[i].token == picked[i];
      drafters_[drafter]->learn(guesses[i], right);
    }
  }
  const Input& input = inputs_[reply];
  if (!input.tentative) return {};
  input.sequence.commit(static_cast<int>(picked.size()));
  const std::span<const Token> draft = input.tokens.subspan(1);
  return {.drafts = 1,
          .tokens = std::ssize(draft),
          .accepted = std::ranges::mismatch(draft, picked).in1 - draft.begin()};
}

size_t standing_picks(std::span<const Pick> picks, std::span<const Token> draft) {
  const auto wrong = std::ranges::mismatch(picks, draft, {}, &Pick::token).in1;
  return std::min<size_t>(wrong - picks.begin() + 1, picks.size());
}

}  // namespace hearth
