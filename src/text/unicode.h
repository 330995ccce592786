#pragma once

#include <string>
#include <string_view>

namespace hearth {

/// The bytes in a UTF-8 character that starts with `lead`; 1 if none does.
constexpr size_t utf8_length(char lead) {
  const auto byte = static_cast<unsigned char>(lead);
  if (byte < 0xC2 || byte > 0xF4) return 1;
  return byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
}

/// `bytes` with U+FFFD for each invalid sequence, as Python's errors="replace" gives.
std::string repair_utf8(std::string_view bytes);

/// How many bytes at the end begin a character and do not finish it.
size_t unfinished_utf8(std::string_view bytes);

/// The composed normal form of valid UTF-8.
std::string to_nfc(std::string text);

/// `text` without the Unicode white space at its start, or at its end.
std::string_view strip_leading_space(std::string_view text);
std::string_view strip_trailing_space(std::string_view text);

}  // namespace hearth
