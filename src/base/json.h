#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

namespace hearth {

/// Keeps keys in the order written, as tool schemas need. Finding a key takes linear time, so a
/// document with thousands of keys in one object is read with a SAX handler instead.
using Json = nlohmann::ordered_json;

constexpr int max_json_depth = 64;

/// Parses a document, as Python writes it too. NaN and Infinity read as strings, so that they are
/// refused where a number is wanted and harmless elsewhere. `name` is for errors.
Json parse_json(std::string_view text, std::string_view name);

Json read_json_file(const std::filesystem::path& path);

/// `text` as a JSON string, quotes included. Invalid UTF-8 becomes U+FFFD.
std::string json_string(std::string_view text);

}  // namespace hearth
