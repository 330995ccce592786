#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "text/tokenizer.h"

namespace hearth {

/// Tells a model's reasoning from its answer, a token at a time. It knows three forms, whose
/// markers count only where they are added tokens:
///
///     Qwen     <think>REASONING</think>ANSWER
///     Gemma 4  <|channel>thought\nREASONING<channel|>ANSWER
///     gpt-oss  <|channel|>analysis<|message|>REASONING<|end|>
///              <|start|>assistant<|channel|>final<|message|>ANSWER
class ReplySplitter {
 public:
  enum class Part : uint8_t {
    Answer,
    Reasoning,
    Tag,     // <think> or </think>
    Header,  // what opens, names or closes a channel
  };

  /// `prompt` may end with a <think> that the reply goes on from.
  ReplySplitter(const Tokenizer& tokenizer, std::span<const Token> prompt);

  /// What the next token of the reply belongs to.
  Part push(Token token);

  /// Whether text that came next would be reasoning.
  bool in_reasoning() const { return state_ == State::Think || state_ == State::Channel; }

 private:
  enum class State : uint8_t {
    Start,  // nothing but white space so far
    Answer,
    Think,
    Channel,        // one that holds reasoning
    ChannelName,    // Gemma's, up to the end of the line
    MessageHeader,  // gpt-oss's, up to <|message|>
  };

  std::string_view marker_of(Token token) const;
  bool follow_tag(std::string_view marker);
  bool follow_channel(std::string_view marker);
  Part follow_text(std::string_view text);

  Tokenizer tokenizer_;
  State state_ = State::Start;
  bool has_messages_ = false;  // the reply is in gpt-oss's form
  std::string header_;
};

}  // namespace hearth
