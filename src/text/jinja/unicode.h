#pragma once

#include "text/jinja/text.h"

// Character classes and letter case, as Python's `str` defines them.
namespace hearth::jinja {

bool is_space(char32_t c);
bool is_letter(char32_t c);
bool is_printable(char32_t c);
/// A decimal digit of a script other than Latin.
bool is_foreign_digit(char32_t c);

inline bool is_ascii_digit(char32_t c) {
  return c >= '0' && c <= '9';
}

/// The value of a digit in a base up to 36, or 36 for any other character.
int digit_value(char32_t c);

Text upper(TextView text);
Text lower(TextView text);
Text capitalize(TextView text);
Text title(TextView text);

}  // namespace hearth::jinja
