#include "amica/recordings/text_fields.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/numbers.h"
#include "base/strings.h"

namespace hearth::amica {
namespace {

void append_code_point(std::string& text, char32_t code) {
  const int extra = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  text += static_cast<char>(std::array{0, 0xC0, 0xE0, 0xF0}[extra] | code >> 6 * extra);
  for (int i = extra - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

bool looks_like_utf8(std::string_view text) {
  int owed = 0;
  for (const unsigned char byte : text) {
    const int ones = std::countl_one(byte);
    if ((ones == 1) != (owed > 0) || ones > 4) return false;
    owed = ones > 1 ? ones - 1 : owed - ones;
  }
  return owed == 0;
}

}  // namespace

std::string utf8_from_utf16(std::u16string_view units) {
  std::string text;
  for (size_t i = 0; i < units.size(); ++i) {
    char32_t code = units[i];
    if (code >> 10 == 0x36 && i + 1 < units.size() && units[i + 1] >> 10 == 0x37)
      code = 0x10000 + ((code & 0x3FF) << 10 | (units[++i] & 0x3FF));
    append_code_point(text, code >> 11 == 0x1B ? 0xFFFD : code);
  }
  return text;
}

std::string as_utf8(std::string text) {
  const bool big_endian = text.starts_with("\xFE\xFF");
  if (big_endian || text.starts_with("\xFF\xFE")) {
    std::u16string units;
    const auto byte = [&](size_t at) { return static_cast<uint8_t>(text[at]); };
    for (size_t i = 2; i + 1 < text.size(); i += 2)
      units += static_cast<char16_t>(byte(i + big_endian) | byte(i + !big_endian) << 8);
    return utf8_from_utf16(units);
  }
  text.erase(0, text.size() - without_byte_order_mark(text).size());
  if (looks_like_utf8(text)) return text;
  std::string converted;
  for (const unsigned char byte : text) append_code_point(converted, byte);
  return converted;
}

std::vector<std::string_view> split_trimmed(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (size_t at = 0; at <= text.size();) {
    const size_t end = std::min(text.find_first_of(separators, at), text.size());
    pieces.push_back(trim_ascii(text.substr(at, end - at)));
    at = end + 1;
  }
  return pieces;
}

std::optional<double> parse_decimal(std::string_view field) {
  field = trim_ascii(field);
  if (field.starts_with('+')) field.remove_prefix(1);
  std::array<char, 64> digits;
  if (field.empty() || field.size() > digits.size() || field.ends_with(',')) return std::nullopt;
  const char* end = std::replace_copy(field.begin(), field.end(), digits.data(), ',', '.');
  double value = 0;
  const auto [stop, error] = read_number(digits.data(), end, value);
  if (stop != end || error != std::errc()) return std::nullopt;
  return value;
}

int64_t require_count(std::optional<double> value, int64_t least, int64_t most,
                      const fs::path& path, std::string_view what) {
  if (!value) fail("{} does not give {} as a number; export it again", path.string(), what);
  if (*value != std::floor(*value) || *value < static_cast<double>(least) ||
      *value > static_cast<double>(most))
    fail("{} gives {} as {}, which cannot be; export it again", path.string(), what, *value);
  return static_cast<int64_t>(*value);
}

std::string read_part(const MappedFile& file, uint64_t offset, uint64_t size) {
  const auto rest = file.bytes().subspan(std::min<uint64_t>(offset, file.bytes().size()));
  std::string part(std::min<uint64_t>(size, rest.size()), '\0');
  file.read(rest.first(part.size()), reinterpret_cast<std::byte*>(part.data()));
  return part;
}

fs::path find_companion(const fs::path& header, std::string_view stated_name) {
  const fs::path name = stated_name.substr(stated_name.find_last_of("/\\") + 1);
  const fs::path stated = header.parent_path() / name;
  const fs::path renamed = fs::path(header).replace_extension(name.extension());
  std::error_code ignored;
  return !fs::exists(stated, ignored) && fs::exists(renamed, ignored) ? renamed : stated;
}

}  // namespace hearth::amica
