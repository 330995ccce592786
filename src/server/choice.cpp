#include "server/choice.h"

#include <utility>

namespace hearth::server {
namespace {

std::vector<ReplyPart> as_answer_parts(std::string text) {
  if (text.empty()) return {};
  return {{ReplyPart::Kind::Answer, std::move(text)}};
}

}  // namespace

void Choice::echo(std::span<const Token> prompt) {
  const Tokenizer& tokenizer = setting_.tokenizer;
  // The client did not write the BOS, whose place in the scores is therefore empty.
  const bool leads = prompt.front() == tokenizer.leading_token();
  add_parts(as_answer_parts(tokenizer.decode(prompt.subspan(leads ? 1 : 0))));
  if (setting_.scored) pending_.scores.push_back({leads ? "" : tokenizer.piece(prompt.front())});
}

void Choice::on_prompt_token(const Pick& pick) {
  add_score(pick);
}

bool Choice::on_token(const Pick& pick) {
  if (setting_.tokenizer.ends_generation(pick.token) || is_end(pick.token)) return false;
  add_parts(push(pick.token));
  if (in_reasoning()) {
    ++reasoning_tokens_;
  } else if (setting_.scored) {
    add_score(pick);
  }
  if (!pending_.parts.empty()) setting_.mailbox->post(take_event());
  return !done();
}

void Choice::on_end(const Outcome& outcome) {
  using enum Outcome::End;
  // A client that cancelled hears of nothing more, so this reaches only one that did not.
  if (outcome.end == Cancelled) return setting_.mailbox->post_failure("the server is stopping");
  if (outcome.end == Failed) return setting_.mailbox->post_failure(outcome.error);
  add_parts(finish(/*whole=*/outcome.end == Stopped));
  pending_.finish = finish_of(outcome.end);
  setting_.mailbox->post_last(take_event(),
                              {.reused_tokens = setting_.counts_prompt ? outcome.reused_tokens : 0,
                               .reply_tokens = outcome.tokens,
                               .reasoning_tokens = reasoning_tokens_,
                               .read_seconds = outcome.read_seconds,
                               .decode_seconds = outcome.decode_seconds,
                               .drafts = outcome.drafts});
}

void Choice::add_score(const Pick& pick) {
  TokenScore score{setting_.tokenizer.piece(pick.token), pick.logprob};
  for (const auto& [token, logprob] : pick.alternatives)
    score.alternatives.push_back({setting_.tokenizer.piece(token), logprob});
  pending_.scores.push_back(std::move(score));
}

void Choice::add_parts(std::vector<ReplyPart> parts) {
  for (ReplyPart& part : parts) {
    has_calls_ = has_calls_ || part.kind == ReplyPart::Kind::Call;
    pending_.parts.push_back(std::move(part));
  }
}

Event Choice::take_event() {
  pending_.choice = setting_.index;
  return std::exchange(pending_, {});
}

Finish Choice::finish_of(Outcome::End end) const {
  using enum Finish::Reason;
  const std::string stop = stop_string();
  if (end != Outcome::End::Stopped && !done())
    return {end == Outcome::End::MaxTokens ? MaxTokens : ContextFull};
  if (has_calls_) return {Calls};
  return {stop.empty() ? Stop : StopString, stop};
}

std::vector<ReplyPart> RawChoice::push(Token token) {
  return as_answer_parts(stream_.push(token));
}

std::vector<ReplyPart> RawChoice::finish(bool /*whole*/) {
  return as_answer_parts(stream_.finish());
}

}  // namespace hearth::server
