#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "text/parsing/section.h"
#include "text/reasoning_marks.h"

namespace hearth::parsing {

/// Divides a reply's text into sections of reasoning and of answer, and gathers their parts.
class SectionReader {
 public:
  SectionReader(const ReplyForm& form, const Chat& chat);
  SectionReader(const SectionReader&) = delete;
  SectionReader& operator=(const SectionReader&) = delete;

  /// Takes whole characters.
  std::vector<ReplyPart> push(std::string_view text);
  std::vector<ReplyPart> finish(bool whole);

  /// Whether text that came next would be reasoning, or a header.
  bool in_reasoning() const;
  /// Counts the marks that have begun or ended reasoning.
  int marks() const { return marks_read_; }
  /// The text that is held back because it may be the head of a call.
  std::string_view undecided_call() const { return section_ ? section_->undecided_call() : ""; }
  /// Whether the only call that was allowed has been made.
  bool done() const { return one_call_ && has_call_; }

 private:
  enum class State : uint8_t {
    Opening,  // where reasoning or a header may come
    Reasoning,
    Answer,
  };

  bool has_headers() const { return form_.reasoning == ReplyForm::Reasoning::Harmony; }
  void read();
  // Each takes one step, and is false if that must wait for more text.
  bool read_opening();
  bool read_header();
  bool read_reasoning();
  bool read_answer();

  bool take_end_of_reasoning();
  bool only_mentioned_the_end();
  bool take_end_of_answer();
  void begin_reasoning(std::string_view prefix = {});
  void begin_answer(std::string_view prefix = {});
  void end_section(bool whole);
  void gather();

  ReplyForm form_;
  ReasoningMarks marks_;
  Callable tools_;
  bool one_call_;
  bool verbatim_;
  bool forces_call_;
  bool constrained_;  // what follows the reasoning is forced, by a schema or a tool choice

  Scanner text_;
  State state_ = State::Opening;
  std::optional<Section> section_;
  std::vector<ReplyPart> parts_;
  int marks_read_ = 0;
  bool cut_short_ = false;
  std::array<char, 2> last_bytes_{' ', ' '};  // of the reasoning so far
  bool in_preamble_ = false;                  // a message for the user that is not the final one
  bool has_call_ = false;

  // Sections of a kind are set apart by a blank line.
  bool has_reasoning_ = false;
  bool has_answer_ = false;
  bool section_has_prose_ = false;
};

}  // namespace hearth::parsing
