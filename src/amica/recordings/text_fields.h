#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace hearth::amica {

std::string utf8_from_utf16(std::u16string_view units);

/// Text in UTF-8, in UTF-16 or else in Latin-1, as UTF-8 with no byte order mark.
std::string as_utf8(std::string text);

/// The pieces between any of the separators, trimmed. Empty ones are kept.
std::vector<std::string_view> split_trimmed(std::string_view text, std::string_view separators);

/// A whole field as a number, with a decimal point or comma. NaN and infinity count as numbers.
std::optional<double> parse_decimal(std::string_view field);

/// The value if it is a whole number in the range. Otherwise it throws, naming the file and `what`.
int64_t require_count(std::optional<double> value, int64_t least, int64_t most,
                      const fs::path& path, std::string_view what);

/// Up to `size` bytes of a file from `offset` on.
std::string read_part(const MappedFile& file, uint64_t offset, uint64_t size);

/// The file that a header names, looked for beside it. Since files get renamed, one with the
/// header's own stem will do. If there is neither, it is the path that the header means.
fs::path find_companion(const fs::path& header, std::string_view stated_name);

}  // namespace hearth::amica
