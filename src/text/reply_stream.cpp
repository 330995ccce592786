#include "text/reply_stream.h"

#include <algorithm>
#include <utility>

#include "text/unicode.h"

namespace hearth {

ReplyStream::StopMatcher::StopMatcher(std::string stop) : text(std::move(stop)), fallback(2, 0) {
  // The table is what the matcher itself finds in the stop string less its first byte.
  for (size_t i = 1; i < text.size(); ++i) {
    advance(text[i]);
    fallback.push_back(matched);
  }
  matched = 0;
}

bool ReplyStream::StopMatcher::advance(char byte) {
  while (matched > 0 && text[matched] != byte) matched = fallback[matched];
  if (text[matched] == byte) ++matched;
  if (matched < text.size()) return false;
  matched = fallback[matched];
  return true;
}

ReplyStream::ReplyStream(const Tokenizer& tokenizer, std::vector<std::string> stop_strings,
                         bool starts_text, Spelling spelling)
    : tokenizer_(tokenizer),
      spelling_(std::move(spelling)),
      drop_space_(starts_text && tokenizer.vocabulary().space_prefix != SpacePrefix::Never) {
  // Only a stop string of whole characters is sure to match between characters.
  for (const std::string& stop : stop_strings) {
    if (!stop.empty()) stops_.emplace_back(repair_utf8(stop));
  }
}

std::string ReplyStream::push(Token token) {
  if (stopped_) return {};
  if (tokenizer_.is_control(token) &&
      std::ranges::find(stops_, tokenizer_.piece(token), &StopMatcher::text) != stops_.end()) {
    std::string rest = finish();
    stopped_ = true;
    return rest;
  }
  std::string piece = spelling_ ? spelling_(token) : tokenizer_.visible_piece(token);
  if (!piece.empty() && std::exchange(drop_space_, false) && piece[0] == ' ') piece.erase(0, 1);

  unfinished_ += piece;
  const size_t whole = unfinished_.size() - unfinished_utf8(unfinished_);
  scan(repair_utf8(std::string_view(unfinished_).substr(0, whole)));
  unfinished_.erase(0, whole);

  size_t undecided = 0;
  for (const StopMatcher& stop : stops_) undecided = std::max(undecided, stop.matched);
  return release(undecided);
}

std::string ReplyStream::finish() {
  if (stopped_) return {};
  scan(repair_utf8(std::exchange(unfinished_, {})));
  for (StopMatcher& stop : stops_) stop.matched = 0;
  return release(0);
}

void ReplyStream::scan(std::string_view text) {
  for (const char byte : text) {
    held_ += byte;
    for (StopMatcher& stop : stops_) {
      if (!stop.advance(byte)) continue;
      const size_t start = held_.size() - stop.text.size();
      stop_at_ = std::min(start, stop_at_.value_or(start));
    }
  }
}

// Gives up what is held but for the last `undecided` bytes, which may yet become a stop string.
std::string ReplyStream::release(size_t undecided) {
  size_t count = held_.size() - undecided;
  if (stop_at_) {
    stopped_ = *stop_at_ <= count;  // else an earlier one may still complete
    count = std::min(count, *stop_at_);
    *stop_at_ -= count;
  }
  std::string text = held_.substr(0, count);
  held_.erase(0, count);
  return text;
}

}  // namespace hearth
