#include "text/chat_reply.h"

#include "base/strings.h"

namespace hearth {

ChatReply::ChatReply(const Tokenizer& tokenizer, std::span<const Token> prompt,
                     const std::vector<std::string>& stop_strings)
    : tokenizer_(tokenizer),
      splitter_(tokenizer, prompt),
      reasoning_{{tokenizer, stop_strings, true}},
      answer_{{tokenizer, stop_strings, true}},
      shows_reasoning_(splitter_.in_reasoning()) {}

std::string ChatReply::push(Token token) {
  using Part = ReplySplitter::Part;
  const Part part = splitter_.push(token);
  if (part == Part::Header) {
    after_header_ = true;
    return {};
  }
  std::string piece = tokenizer_.visible_piece(token);
  if (part == Part::Tag) {
    has_tags_ = true;
    shows_reasoning_ = splitter_.in_reasoning();
    return piece;
  }
  if (piece.empty()) return {};

  const bool reasoning = part == Part::Reasoning;
  Text& text = reasoning ? reasoning_ : answer_;
  if (after_header_ && !text.so_far.empty()) text.so_far += "\n\n";
  text.so_far += text.stream.push(token);

  piece.insert(0, joint_before(reasoning));
  shows_reasoning_ = reasoning;
  has_shown_text_ = true;
  after_header_ = false;
  return piece;
}

Message ChatReply::finish() {
  const std::string reasoning = reasoning_.so_far + reasoning_.stream.finish();
  std::string answer = answer_.so_far + answer_.stream.finish();
  // Templates write the blank line after </think> themselves.
  if (has_tags_) answer.erase(0, answer.find_first_not_of('\n'));
  return {"assistant", std::move(answer), std::string(trim_ascii(reasoning))};
}

std::string_view ChatReply::joint_before(bool reasoning) const {
  if (reasoning == shows_reasoning_) return after_header_ && has_shown_text_ ? "\n\n" : "";
  if (!reasoning) return "\n</think>\n\n";
  return has_shown_text_ ? "\n\n<think>\n" : "<think>\n";
}

}  // namespace hearth
