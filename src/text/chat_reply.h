#pragma once

#include <span>
#include <string>
#include <vector>

#include "text/chat_template.h"
#include "text/reply_splitter.h"
#include "text/reply_stream.h"

namespace hearth {

/// The assistant's turn while it is generated: what to show of it, and what to remember. Every
/// model's reasoning is shown as Qwen writes it, between <think> and </think>.
class ChatReply {
 public:
  ChatReply(const Tokenizer& tokenizer, std::span<const Token> prompt,
            const std::vector<std::string>& stop_strings);

  /// Whether what is shown is now inside <think>. A prompt that opens one makes it so at the start.
  bool shows_reasoning() const { return shows_reasoning_; }

  /// Takes the next token, and returns the bytes to show for it: a ReplyStream::Spelling.
  std::string push(Token token);

  /// The turn for the history. Its content is the answer alone, up to the first stop string.
  Message finish();

 private:
  struct Text {
    ReplyStream stream;
    std::string so_far;
  };

  std::string_view joint_before(bool reasoning) const;

  Tokenizer tokenizer_;
  ReplySplitter splitter_;
  Text reasoning_;
  Text answer_;
  bool shows_reasoning_;
  bool has_tags_ = false;
  bool has_shown_text_ = false;
  bool after_header_ = false;
};

}  // namespace hearth
