#include "text/reply_splitter.h"

#include <algorithm>

#include "base/strings.h"

namespace hearth {
namespace {

// A reply that never ends its header must not stay hidden.
constexpr size_t max_header_bytes = 256;

// Commentary is for the user, unless it is addressed to a tool.
bool heads_an_answer(std::string_view header) {
  const auto has = [&](std::string_view word) { return header.find(word) != header.npos; };
  return has("<|channel|>final") || !(has("<|channel|>analysis") || has("to="));
}

}  // namespace

ReplySplitter::ReplySplitter(const Tokenizer& tokenizer, std::span<const Token> prompt)
    : tokenizer_(tokenizer) {
  const auto last = std::find_if(prompt.rbegin(), prompt.rend(), [&](Token token) {
    return !trim_ascii(tokenizer.piece(token)).empty();
  });
  if (last != prompt.rend() && marker_of(*last) == "<think>") state_ = State::Think;
}

ReplySplitter::Part ReplySplitter::push(Token token) {
  const std::string_view marker = marker_of(token);
  if (follow_tag(marker)) return Part::Tag;
  if (follow_channel(marker)) return Part::Header;
  return follow_text(tokenizer_.piece(token));
}

std::string_view ReplySplitter::marker_of(Token token) const {
  const Vocabulary& vocabulary = tokenizer_.vocabulary();
  if (!vocabulary.contains(token) || !is_added(vocabulary.types[token])) return {};
  return vocabulary.tokens[token];
}

// Anywhere else, a tag is something that the reply talks about.
bool ReplySplitter::follow_tag(std::string_view marker) {
  if (marker == "<think>" && state_ == State::Start) {
    state_ = State::Think;
  } else if (marker == "</think>" && state_ == State::Think) {
    state_ = State::Answer;
  } else {
    return false;
  }
  return true;
}

bool ReplySplitter::follow_channel(std::string_view marker) {
  if (marker == "<|channel|>") has_messages_ = true;
  if (marker == "<|channel>") {
    state_ = State::ChannelName;
    header_.clear();
  } else if (marker == "<channel|>") {
    state_ = State::Answer;
  } else if (marker == "<|message|>" && state_ == State::MessageHeader) {
    state_ = heads_an_answer(header_) ? State::Answer : State::Channel;
  } else if (has_messages_ &&
             (marker == "<|end|>" || marker == "<|start|>" || marker == "<|channel|>")) {
    if (state_ != State::MessageHeader) header_.clear();
    state_ = State::MessageHeader;
    header_ += marker;
  } else {
    return false;
  }
  return true;
}

ReplySplitter::Part ReplySplitter::follow_text(std::string_view text) {
  if (state_ == State::ChannelName || state_ == State::MessageHeader) {
    header_ += text;
    if (state_ == State::ChannelName && text.ends_with('\n')) {
      state_ = State::Channel;
    } else if (header_.size() > max_header_bytes) {
      state_ = State::Answer;
    }
    return Part::Header;
  }
  if (state_ == State::Start && !trim_ascii(text).empty()) state_ = State::Answer;
  return in_reasoning() ? Part::Reasoning : Part::Answer;
}

}  // namespace hearth
