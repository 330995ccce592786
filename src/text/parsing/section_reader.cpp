#include "text/parsing/section_reader.h"

#include <utility>

#include "text/unicode.h"

namespace hearth::parsing {
namespace {

// Agents change their tools between turns, while the model goes on calling those that it has used.
Callable callable_in(const Chat& chat) {
  Callable tools;
  if (chat.tools.empty() || chat.tool_choice.kind == ToolChoice::Kind::None) return tools;
  for (const Tool& tool : chat.tools) tools.emplace(tool.name, tool.parameters);
  for (const Message& message : chat.messages) {
    for (const ToolCall& call : message.calls) tools.emplace(call.name, "");
  }
  return tools;
}

bool forces_a_call(const ToolChoice& choice) {
  return choice.kind == ToolChoice::Kind::Required || choice.kind == ToolChoice::Kind::Named;
}

}  // namespace

SectionReader::SectionReader(const ReplyForm& form, const Chat& chat)
    : form_(form),
      marks_(marks_around(form.reasoning)),
      tools_(callable_in(chat)),
      one_call_(!chat.tool_choice.parallel),
      verbatim_(chat.answer_schema.has_value()),
      forces_call_(forces_a_call(chat.tool_choice)),
      constrained_(verbatim_ || forces_call_) {
  // A forced call is one, whatever the text before it has left open.
  const bool continues = chat.continues && !chat.messages.empty() && !forces_call_;
  if (form.reasoning == ReplyForm::Reasoning::None || form.start == ReplyForm::Start::InAnswer) {
    begin_answer(continues ? std::string_view(chat.messages.back().content) : "");
  } else if (form.start == ReplyForm::Start::InReasoning) {
    begin_reasoning(continues ? std::string_view(chat.messages.back().reasoning) : "");
  }
}

std::vector<ReplyPart> SectionReader::push(std::string_view text) {
  text_.append(text);
  read();
  return std::exchange(parts_, {});
}

std::vector<ReplyPart> SectionReader::finish(bool whole) {
  cut_short_ = !whole;
  text_.close(whole);
  read();
  end_section(whole);
  return std::exchange(parts_, {});
}

bool SectionReader::in_reasoning() const {
  if (state_ != State::Opening) return state_ == State::Reasoning;
  return has_headers() || text_.unread().starts_with("<|");
}

void SectionReader::read() {
  bool goes_on = true;
  while (goes_on && text_.has_text() && !done()) {
    switch (state_) {
      case State::Opening:
        goes_on = has_headers() ? read_header() : read_opening();
        break;
      case State::Reasoning:
        goes_on = read_reasoning();
        break;
      case State::Answer:
        goes_on = read_answer();
        break;
    }
    gather();
  }
}

bool SectionReader::read_opening() {
  const bool opens = text_.take_spaced(marks_.open);
  if (!text_.settle()) return false;
  marks_read_ += opens;
  opens ? begin_reasoning() : begin_answer();
  return true;
}

bool SectionReader::read_header() {
  text_.take_space();
  const std::optional<HarmonyHeader> header = take_harmony_header(text_);
  // A header that a limit cut short has nothing to show.
  if (!header && cut_short_ && sees_harmony_header(text_)) {
    text_.take_until("");
  } else if (!header) {
    text_.go_back();
  }
  if (!text_.settle()) return false;
  if (!header) {
    begin_answer();
    return true;
  }
  ++marks_read_;
  const auto [channel, recipient] = *header;
  in_preamble_ = channel != "final";
  if (recipient.starts_with("functions.") || tools_.contains(recipient)) {
    begin_answer();
    section_->push(strip_leading_space(text_.settled()));
  } else if (channel == "analysis" || (in_preamble_ && !recipient.empty())) {
    begin_reasoning();  // which includes talk to the built-in tools, since none of those runs
  } else {
    begin_answer();
  }
  return true;
}

bool SectionReader::read_reasoning() {
  const bool ends = take_end_of_reasoning();
  const std::string_view character = ends ? "" : text_.take_character();
  if (!text_.settle()) return false;
  last_bytes_ = {last_bytes_[1], character.empty() ? ' ' : character.back()};
  section_->push(character);
  if (!ends) return true;
  ++marks_read_;
  end_section(/*whole=*/true);
  if (!has_headers()) begin_answer();
  return true;
}

bool SectionReader::take_end_of_reasoning() {
  if (!text_.take(marks_.close)) return false;
  if (constrained_ || !only_mentioned_the_end()) return true;
  text_.go_back();
  return false;
}

// After a quote mark, and with more of a sentence to follow, the mark is only being mentioned.
bool SectionReader::only_mentioned_the_end() {
  constexpr std::string_view quotes = "\"'`";
  const auto [before, quote] = last_bytes_;
  if (quotes.find(quote) == quotes.npos || text_.at_end() || text_.sees_any("\r\n<")) return false;
  // Gemma's answer follows the mark at once, so there only a closing quote shows a mention.
  if (form_.reasoning == ReplyForm::Reasoning::Gemma) return text_.sees_any(quotes);
  if (form_.calls != ReplyForm::Calls::Dsml) return true;
  // DeepSeek has no white space on either side of the mark, so the quotes must be its own.
  return (before == ' ' || before == '\n' || before == '(') && text_.sees({&last_bytes_[1], 1});
}

bool SectionReader::read_answer() {
  const bool ends = take_end_of_answer();
  const std::string_view character = ends ? "" : text_.take_character();
  if (!text_.settle()) return false;
  ends ? end_section(/*whole=*/true) : section_->push(character);
  return true;
}

// Models with channels may go back to reasoning. Gemma's opening mark is left to be read.
bool SectionReader::take_end_of_answer() {
  if (section_->in_arguments() || (verbatim_ && section_->has_prose())) return false;
  if (!in_preamble_ && section_->in_code()) return false;
  if (has_headers()) return text_.take(marks_.close);
  return form_.reasoning == ReplyForm::Reasoning::Gemma && text_.sees(marks_.open);
}

void SectionReader::begin_reasoning(std::string_view prefix) {
  state_ = State::Reasoning;
  // A call in reasoning escapes the constraint, so it cannot stand in for a forced one.
  const bool may_call = !tools_.empty() && !constrained_;
  section_.emplace(Section::Rules{.prose = ReplyPart::Kind::Reasoning,
                                  .form = form_.calls,
                                  .tools = may_call ? &tools_ : nullptr,
                                  .one_call = one_call_,
                                  .prefix = prefix});
}

void SectionReader::begin_answer(std::string_view prefix) {
  state_ = State::Answer;
  section_.emplace(Section::Rules{.form = form_.calls,
                                  .tools = tools_.empty() ? nullptr : &tools_,
                                  .one_call = one_call_,
                                  .verbatim = verbatim_,
                                  .follows_markup = marks_read_ > 0,
                                  .stray = has_headers() ? "" : marks_.close,
                                  .prefix = prefix});
}

void SectionReader::end_section(bool whole) {
  if (section_) section_->finish(whole);
  gather();
  section_.reset();
  section_has_prose_ = false;
  state_ = State::Opening;
}

void SectionReader::gather() {
  if (!section_ || done()) return;
  for (const auto& [kind, text] : section_->take()) {
    // Where only calls can come, what was held back is the start of one, and no answer.
    if (kind == ReplyPart::Kind::Answer && forces_call_ && cut_short_) continue;
    if (kind == ReplyPart::Kind::Reasoning || kind == ReplyPart::Kind::Answer) {
      bool& has_kind = kind == ReplyPart::Kind::Reasoning ? has_reasoning_ : has_answer_;
      if (has_kind && !section_has_prose_) add_part(parts_, kind, "\n\n");
      has_kind = section_has_prose_ = true;
    }
    add_part(parts_, kind, text);
  }
  has_call_ = has_call_ || section_->has_call();
}

}  // namespace hearth::parsing
