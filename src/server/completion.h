#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/job.h"
#include "text/chat.h"
#include "text/reply_parser.h"

// The one request that every protocol is turned into, and what comes back.

namespace hearth::server {

/// A text to go on from, without a chat template. Control tokens match in it.
struct RawPrompt {
  std::variant<std::string, std::vector<Token>> text;
  std::optional<std::string> suffix;  // asks for what lies between the two
  std::optional<std::string> schema;  // that the continuation must meet
  bool echo = false;                  // the reply starts with the prompt
};

using Question = std::variant<Chat, RawPrompt>;

/// What a request changes of its model's own sampling.
struct SamplingChanges {
  Sampling over(Sampling sampling) const;

  std::optional<double> temperature, top_p, min_p;
  std::optional<double> repeat_penalty, presence_penalty, frequency_penalty;
  std::optional<int64_t> top_k, penalty_window;
  std::optional<uint64_t> seed;
  std::vector<Sampling::Bias> biases;  // each token once
  bool never_ends = false;             // the tokens that end a reply are forbidden
};

/// It knows nothing of a model, so it can be read and checked before one is loaded for it.
struct Completion {
  static constexpr int max_choices = 128;
  static constexpr size_t max_stop_strings = 64;
  static constexpr size_t max_stop_bytes = 1024;

  /// Refuses a value that is out of range.
  void check() const;

  std::vector<Question> questions;  // only OpenAI's completions have more than one
  int replies_each = 1;
  SamplingChanges sampling;
  std::optional<int64_t> max_tokens;  // more than the context has room for is no error
  std::optional<int64_t> thinking_tokens;
  std::vector<std::string> stop_strings;
  std::optional<int> alternatives;  // asks for log-probabilities, as in Draw
};

struct TokenScore {
  std::string bytes;             // need not be UTF-8
  std::optional<float> logprob;  // a prompt's first token has none
  std::vector<TokenScore> alternatives;
};

struct Finish {
  enum class Reason : uint8_t { Stop, StopString, Calls, MaxTokens, ContextFull };

  Reason reason;
  std::string stop_string;
};

/// What has happened to one reply. Choices count from 0, question after question.
struct Event {
  int choice = 0;
  std::vector<ReplyPart> parts;
  std::vector<TokenScore> scores;  // of the answer's tokens since the last event, if asked for
  std::optional<Finish> finish;    // in the choice's last event
};

struct Usage {
  int64_t prompt_tokens = 0;  // of each question once, the reused ones included
  int64_t reused_tokens = 0;
  int64_t reply_tokens = 0;  // the reasoning included
  int64_t reasoning_tokens = 0;
  double read_seconds = 0;
  double decode_seconds = 0;  // for the tokens after the first
  double total_seconds = 0;
  DraftCounts drafts;
};

}  // namespace hearth::server
