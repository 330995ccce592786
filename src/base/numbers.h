#pragma once

#include <charconv>
#include <concepts>

namespace hearth {

/// What std::from_chars does for a double, which Apple's library has only from macOS 26 on. The
/// format is `general` or `fixed`.
std::from_chars_result read_number(const char* first, const char* last, double& value,
                                   std::chars_format format = std::chars_format::general);

std::from_chars_result read_number(const char* first, const char* last, std::integral auto& value) {
  return std::from_chars(first, last, value);
}

}  // namespace hearth
