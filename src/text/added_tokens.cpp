#include "text/added_tokens.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "text/unicode.h"

namespace hearth {
namespace {

// Bounds the work at each position of the text.
constexpr size_t max_token_bytes = 1024;

// The bytes from `at` to the next of the spans, which is none inside one.
size_t room_before(std::span<const Prompt::Span> spans, size_t at) {
  const auto next = std::ranges::upper_bound(spans, at, {}, &Prompt::Span::end);
  if (next == spans.end()) return max_token_bytes;
  return next->begin > at ? next->begin - at : 0;
}

std::vector<bool> membership(std::span<const Token> members, size_t size) {
  std::vector<bool> result(size);
  for (const Token token : members) result.at(token) = true;
  return result;
}

}  // namespace

AddedTokens::AddedTokens(const Vocabulary& vocabulary) {
  const std::vector<bool> strips_left = membership(vocabulary.strip_left, vocabulary.size());
  const std::vector<bool> strips_right = membership(vocabulary.strip_right, vocabulary.size());
  for (Token token = 0; vocabulary.contains(token); ++token) {
    const TokenType type = vocabulary.types[token];
    const std::string& text = vocabulary.tokens[token];
    if (!is_added(type) || text.empty()) continue;
    if (text.size() > max_token_bytes) {
      fail("{}: the added token '{}' is longer than {} bytes; download the file again",
           vocabulary.origin, printable(text), max_token_bytes);
    }
    entries_.push_back({text, token, is_control(type), strips_left[token], strips_right[token]});
    first_bytes_.set(static_cast<uint8_t>(text[0]));
  }
  std::ranges::sort(entries_, {}, &Entry::text);
}

std::optional<AddedTokens::Match> AddedTokens::find(std::string_view text, size_t from,
                                                    std::span<const Prompt::Span> plain) const {
  for (size_t at = from; at < text.size(); ++at) {
    if (!first_bytes_[static_cast<uint8_t>(text[at])]) continue;
    const Entry* entry = longest_prefix(text.substr(at), room_before(plain, at));
    if (!entry) continue;
    Match match{entry->token, at, at + entry->text.size()};
    if (entry->strips_left) {
      match.begin = from + strip_trailing_space(text.substr(from, at - from)).size();
    }
    if (entry->strips_right) {
      match.end = text.size() - strip_leading_space(text.substr(match.end)).size();
    }
    return match;
  }
  return std::nullopt;
}

// Walks the sorted entries as a trie: each byte narrows the range of those that agree so far, and
// one that ends there sorts first.
const AddedTokens::Entry* AddedTokens::longest_prefix(std::string_view text,
                                                      size_t room_for_control) const {
  const Entry* longest = nullptr;
  std::span<const Entry> range = entries_;
  for (size_t depth = 0; depth < text.size() && !range.empty(); ++depth) {
    const auto byte_at_depth = [depth](const Entry& entry) {
      return depth < entry.text.size() ? static_cast<uint8_t>(entry.text[depth]) : -1;
    };
    const int byte = static_cast<uint8_t>(text[depth]);
    range = std::ranges::equal_range(range, byte, {}, byte_at_depth);
    if (range.empty() || range[0].text.size() != depth + 1) continue;
    if (!range[0].control || depth < room_for_control) longest = range.data();
  }
  return longest;
}

}  // namespace hearth
