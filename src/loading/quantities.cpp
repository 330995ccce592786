#include "loading/quantities.h"

#include <charconv>
#include <cmath>

#include "base/numbers.h"
#include "base/strings.h"
#include "base/usage_error.h"

namespace hearth {
namespace {

/// 0 for an unknown unit.
double bytes_in_unit(std::string_view unit) {
  constexpr std::string_view prefixes = "kmgt";
  const size_t index = unit.empty() ? std::string_view::npos : prefixes.find(unit[0]);
  if (index == std::string_view::npos) return 0;
  const std::string_view rest = unit.substr(1);
  if (rest == "b") return std::pow(1000, index + 1);
  return rest.empty() || rest == "ib" ? std::pow(1024, index + 1) : 0;
}

/// 0 for an unknown unit.
double seconds_in_unit(std::string_view unit) {
  if (unit.empty() || unit == "s" || unit == "sec") return 1;
  if (unit == "m" || unit == "min") return 60;
  return unit == "h" ? 3600 : 0;
}

/// A number times what its unit is worth.
double parse_quantity(std::string_view text, double (*worth)(std::string_view)) {
  double number = 0;
  const char* end = text.data() + text.size();
  const char* unit = read_number(text.data(), end, number, std::chars_format::fixed).ptr;
  return number * worth(lowercase_ascii(trim_ascii({unit, end})));
}

}  // namespace

uint64_t parse_size(std::string_view option, std::string_view text) {
  constexpr double most_bytes = 1e18;
  const double bytes = parse_quantity(text, bytes_in_unit);
  if (!(bytes >= 1 && bytes <= most_bytes)) {
    throw UsageError(
        fmt::format("{} takes a size above 0 with its unit, such as 1536MiB or 11G, not '{}'",
                    option, printable(text)));
  }
  return static_cast<uint64_t>(bytes);
}

std::chrono::milliseconds parse_duration(std::string_view option, std::string_view text) {
  constexpr double most_seconds = 365 * 24 * 3600;
  const double seconds = parse_quantity(text, seconds_in_unit);
  if (!(seconds > 0 && seconds <= most_seconds)) {
    throw UsageError(
        fmt::format("{} takes a time above 0 and up to a year, such as 90s, 15m or 2h, not '{}'",
                    option, printable(text)));
  }
  return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

}  // namespace hearth
