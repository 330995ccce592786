#include "text/jinja/unicode.h"

#include <utf8proc.h>

namespace hearth::jinja {
namespace {

constexpr char32_t combining_dot = 0x307;
constexpr char32_t iota_subscript = 0x345;

const utf8proc_property_t& property(char32_t c) {
  return *utf8proc_get_property(static_cast<utf8proc_int32_t>(c));
}

bool in_categories(char32_t c, utf8proc_category_t first, utf8proc_category_t last) {
  return property(c).category >= first && property(c).category <= last;
}

char32_t mapped(utf8proc_int32_t (*mapping)(utf8proc_int32_t), char32_t c) {
  return mapping(static_cast<utf8proc_int32_t>(c));
}

bool is_cased(char32_t c) {
  return in_categories(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT) || c == U'ª' || c == U'º' ||
         mapped(utf8proc_toupper, c) != c || mapped(utf8proc_tolower, c) != c;
}

bool is_case_ignorable(char32_t c) {
  const auto category = property(c).category;
  return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
         category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
         category == UTF8PROC_CATEGORY_SK ||
         std::u32string_view(U"'.:·‘’").find(c) != std::u32string_view::npos;
}

// utf8proc maps one character to one. Those that become several in upper case (ß, ﬁ, ᾳ) are the
// ones that do so when folded. This gives the folded form for them, and nothing for the others.
std::u32string expansion(char32_t c) {
  if (c < 0x80 || property(c).category == UTF8PROC_CATEGORY_LU) return {};
  utf8proc_int32_t folded[4];
  const auto length = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(c), folded, 4,
                                              UTF8PROC_CASEFOLD, nullptr);
  return length > 1 ? std::u32string(folded, folded + length) : std::u32string();
}

bool ends_word(TextView text, size_t i) {
  size_t before = i;
  while (before > 0 && is_case_ignorable(text[before - 1].code())) --before;
  size_t after = i + 1;
  while (after < text.size() && is_case_ignorable(text[after].code())) ++after;
  return before > 0 && is_cased(text[before - 1].code()) &&
         (after == text.size() || !is_cased(text[after].code()));
}

void append_lower(Text& out, TextView text, size_t i) {
  const Char c = text[i];
  const bool final_sigma = c == U'Σ' && ends_word(text, i);
  out.push_back({final_sigma ? U'ς' : mapped(utf8proc_tolower, c.code()), c.origin()});
  if (c == U'İ') out.push_back({combining_dot, c.origin()});
}

void append_title(Text& out, Char c) {
  std::u32string parts = expansion(c.code());
  const char32_t single = mapped(utf8proc_totitle, c.code());
  if (parts.empty() || property(single).category == UTF8PROC_CATEGORY_LT) {
    out.push_back({single, c.origin()});
    return;
  }
  char32_t& initial = parts[is_cased(parts[0]) ? 0 : 1];
  initial = mapped(utf8proc_totitle, initial);
  if (parts.back() == U'ι') parts.back() = iota_subscript;
  for (const char32_t part : parts) out.push_back({part, c.origin()});
}

}  // namespace

bool is_space(char32_t c) {
  if (c < 0x80) return (c >= '\t' && c <= '\r') || (c >= 0x1C && c <= ' ');
  return c == 0x85 || in_categories(c, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_letter(char32_t c) {
  return in_categories(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool is_printable(char32_t c) {
  return c == ' ' || in_categories(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool is_foreign_digit(char32_t c) {
  return c >= 0x80 && property(c).category == UTF8PROC_CATEGORY_ND;
}

int digit_value(char32_t c) {
  if (is_ascii_digit(c)) return static_cast<int>(c - '0');
  if (c >= 'a' && c <= 'z') return static_cast<int>(c - 'a') + 10;
  if (c >= 'A' && c <= 'Z') return static_cast<int>(c - 'A') + 10;
  return 36;
}

Text upper(TextView text) {
  Budget::spend(text.size());
  Text result;
  for (const Char c : text) {
    std::u32string parts = expansion(c.code());
    if (parts.empty()) parts = c.code();
    for (const char32_t part : parts)
      result.push_back({mapped(utf8proc_toupper, part), c.origin()});
  }
  return result;
}

Text lower(TextView text) {
  Budget::spend(text.size());
  Text result;
  for (size_t i = 0; i < text.size(); ++i) append_lower(result, text, i);
  return result;
}

Text capitalize(TextView text) {
  Budget::spend(text.size());
  Text result;
  if (!text.empty()) append_title(result, text[0]);
  for (size_t i = 1; i < text.size(); ++i) append_lower(result, text, i);
  return result;
}

Text title(TextView text) {
  Budget::spend(text.size());
  Text result;
  for (size_t i = 0; i < text.size(); ++i) {
    if (i > 0 && is_cased(text[i - 1].code())) {
      append_lower(result, text, i);
    } else {
      append_title(result, text[i]);
    }
  }
  return result;
}

}  // namespace hearth::jinja
