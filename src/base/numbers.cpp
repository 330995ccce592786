#include "base/numbers.h"

#include <locale.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <string>
#include <string_view>

namespace hearth {
namespace {

/// As much of `text` as strtod may see. It would also take blanks, a plus and hexadecimals.
std::string_view decimal_part(std::string_view text, std::chars_format format) {
  const std::string_view magnitude = text.substr(text.starts_with('-') ? 1 : 0);
  if (magnitude.find_first_of("iInN") == 0) return text;  // infinity, or NaN with its payload
  if (magnitude.starts_with('+')) return {};
  const bool has_exponent = format != std::chars_format::fixed;
  const auto end = std::ranges::find_if_not(text, [&](char c) {
    return (c >= '0' && c <= '9') || c == '.' || c == '-' || c == '+' ||
           (has_exponent && (c == 'e' || c == 'E'));
  });
  return {text.begin(), end};
}

}  // namespace

std::from_chars_result read_number(const char* first, const char* last, double& value,
                                   std::chars_format format) {
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  const std::string text(decimal_part({first, last}, format));
  char* stop = nullptr;
  errno = 0;
  const double number = strtod_l(text.c_str(), &stop, plain);
  const char* end = first + (stop - text.c_str());
  if (end == first) return {first, std::errc::invalid_argument};
  // A subnormal is reported too, though it is in range.
  if (errno == ERANGE && (number == 0 || std::isinf(number)))
    return {end, std::errc::result_out_of_range};
  value = number;
  return {end, std::errc()};
}

}  // namespace hearth
