#include "text/jinja/text.h"

#include <utf8proc.h>

#include "base/error.h"
#include "base/strings.h"
#include "text/jinja/unicode.h"

namespace hearth::jinja {
namespace {

constexpr char32_t invalid_byte_base = 0xDC00;  // Python's "surrogateescape"

void append_utf8(std::string& out, char32_t code) {
  if (code < 0x80 || (code & ~0xFFU) == invalid_byte_base) {
    out += static_cast<char>(code & 0xFF);
    return;
  }
  utf8proc_uint8_t bytes[4];
  const auto length = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes);
  out.append(reinterpret_cast<const char*>(bytes), length);
}

size_t common_prefix(TextView a, TextView b) {
  size_t length = 0;
  while (length < a.size() && length < b.size() && a[length] == b[length]) ++length;
  Budget::spend(length / 8);
  return length;
}

bool matches_at(TextView text, size_t position, TextView part) {
  if (position % 8 == 0) Budget::spend(1);
  if (part.empty()) return true;
  return text[position] == part[0] && common_prefix(text.subspan(position), part) == part.size();
}

bool is_line_break(char32_t c) {
  return (c >= '\n' && c <= '\r') || (c >= 0x1C && c <= 0x1E) || c == 0x85 || c == 0x2028 ||
         c == 0x2029;
}

}  // namespace

void Text::reserve(size_t length) {
  if (length <= chars_.capacity()) return;
  if (length > max_text_length) fail("a text is longer than {} characters", max_text_length);
  const size_t capacity = std::min(std::max(length, 2 * chars_.capacity()), max_text_length);
  Budget::spend(1 + capacity / 32);
  memory_.add((capacity - chars_.capacity()) * sizeof(Char));
  chars_.reserve(capacity);
}

void Text::append(TextView text) {
  reserve(size() + text.size());
  chars_.insert(chars_.end(), text.data(), text.data() + text.size());
}

void Text::append(std::string_view utf8, Origin origin) {
  reserve(std::min(size() + utf8.size(), max_text_length));
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(utf8.data());
  for (size_t i = 0; i < utf8.size();) {
    utf8proc_int32_t code = bytes[i];
    const auto left = static_cast<utf8proc_ssize_t>(utf8.size() - i);
    const auto length = code < 0x80 ? 1 : utf8proc_iterate(bytes + i, left, &code);
    push_back({length > 0 ? static_cast<char32_t>(code) : invalid_byte_base + bytes[i], origin});
    i += length > 0 ? length : 1;
  }
}

std::string to_utf8(TextView text) {
  Budget::scan(text.size());
  std::string result;
  for (const Char c : text) append_utf8(result, c.code());
  return result;
}

Prompt to_prompt(TextView text) {
  Prompt prompt;
  auto& spans = prompt.from_messages;
  for (const Char c : text) {
    const size_t begin = prompt.text.size();
    append_utf8(prompt.text, c.code());
    if (c.origin() != Origin::message) continue;
    if (spans.empty() || spans.back().end != begin) spans.push_back({begin, begin});
    spans.back().end = prompt.text.size();
  }
  return prompt;
}

std::string quoted(TextView text) {
  return fmt::format("'{}'", printable(to_utf8(text)));
}

int compare(TextView a, TextView b) {
  const size_t i = common_prefix(a, b);
  if (i < a.size() && i < b.size()) return a[i].code() < b[i].code() ? -1 : 1;
  return (i < a.size()) - (i < b.size());
}

bool equal(TextView a, TextView b) {
  return a.size() == b.size() && common_prefix(a, b) == a.size();
}

bool equal(TextView text, std::string_view ascii) {
  if (text.size() != ascii.size()) return false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != ascii[i]) return false;
  }
  return true;
}

std::optional<size_t> find(TextView text, TextView part, size_t from) {
  for (size_t i = from; i + part.size() <= text.size(); ++i) {
    if (matches_at(text, i, part)) return i;
  }
  return std::nullopt;
}

std::optional<size_t> find_last(TextView text, TextView part) {
  for (size_t end = text.size() + 1; end-- > part.size();) {
    if (matches_at(text, end - part.size(), part)) return end - part.size();
  }
  return std::nullopt;
}

TextView strip(TextView text, Side side, std::optional<TextView> set) {
  const auto unwanted = [&](const Char& c) {
    Budget::spend(1);
    return set ? find(*set, {&c, 1}).has_value() : is_space(c.code());
  };
  while (side != Side::right && !text.empty() && unwanted(text.front())) text = text.subspan(1);
  while (side != Side::left && !text.empty() && unwanted(text.back()))
    text = text.first(text.size() - 1);
  return text;
}

Text replace(TextView text, TextView from, TextView to, int64_t count) {
  Text result;
  size_t copied = 0;
  for (auto match = find(text, from); match && count != 0; --count) {
    Budget::spend(1);
    result.append(text.subspan(copied, *match - copied));
    result.append(to);
    copied = *match + from.size();
    match = find(text, from, from.empty() ? copied + 1 : copied);
  }
  result.append(text.subspan(copied));
  return result;
}

std::vector<TextView> split_lines(TextView text, bool keep_ends) {
  Budget::scan(text.size());
  std::vector<TextView> lines;
  while (!text.empty()) {
    size_t end = 0;
    while (end < text.size() && !is_line_break(text[end].code())) ++end;
    size_t next = std::min(end + 1, text.size());
    if (next < text.size() && text[end] == '\r' && text[next] == '\n') ++next;
    if (lines.size() == max_list_size) fail("a text has more than {} lines", max_list_size);
    lines.push_back(text.first(keep_ends ? next : end));
    text = text.subspan(next);
  }
  Budget::spend(lines.size());
  return lines;
}

Text escape_html(TextView text) {
  constexpr std::u32string_view special = U"&<>'\"";
  constexpr std::string_view entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  Budget::scan(text.size());
  Text result;
  for (const Char c : text) {
    if (const size_t i = special.find(c.code()); i != special.npos) {
      result.append(entities[i], c.origin());
    } else {
      result.push_back(c);
    }
  }
  return result;
}

}  // namespace hearth::jinja
