#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace hearth {

/// A size in decimal units, such as "269.1 MB".
std::string format_bytes(uint64_t bytes);

/// Text from a file or a server, made safe for a one-line message: cut short, controls escaped.
std::string printable(std::string_view text, size_t limit = 80);

std::string lowercase_ascii(std::string_view text);

std::string_view trim_ascii(std::string_view text);

/// `text` less the UTF-8 byte order mark that some editors put first.
std::string_view without_byte_order_mark(std::string_view text);

std::string join(std::span<const std::string> items, std::string_view separator);

}  // namespace hearth
