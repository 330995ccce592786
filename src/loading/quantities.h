#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

// The values of the options that take a size or a time. Each throws a UsageError if it makes no
// sense of its text.

namespace hearth {

/// A size such as "1536MiB" or "7.5G". G and GiB are powers of 1024, and GB is a power of 1000.
uint64_t parse_size(std::string_view option, std::string_view text);

/// A time such as "90s", "15m" or "1.5h". A bare number is seconds.
std::chrono::milliseconds parse_duration(std::string_view option, std::string_view text);

}  // namespace hearth
