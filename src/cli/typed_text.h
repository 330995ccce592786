#pragma once

#include <string>

namespace hearth::cli {

/// The most text that a command reads from a file or a pipe.
constexpr size_t max_text_bytes = 64'000'000;

/// Text as an editor saved it, made plain: UTF-16 becomes UTF-8, a byte order mark is dropped, and
/// lines end in "\n".
std::string plain_text(std::string saved);

}  // namespace hearth::cli
