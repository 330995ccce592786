#include "base/json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"

namespace hearth {
namespace {

constexpr uint64_t max_file_bytes = 64'000'000;

// One pass that checks the depth, before a recursive copy could overflow the stack, and replaces
// the words that Python writes and JSON lacks.
std::string checked_text(std::string_view text, std::string_view name) {
  std::string result;
  result.reserve(text.size());
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string) {
      if (c == '\\' && i + 1 < text.size()) result += text[i++];
      in_string = c != '"';
    } else if (c == '"') {
      in_string = true;
    } else if (c == '[' || c == '{') {
      if (++depth > max_json_depth)
        fail("{} is nested deeper than {} levels", name, max_json_depth);
    } else if (c == ']' || c == '}') {
      --depth;
    } else if (c == 'N' || c == 'I' || c == '-') {
      constexpr std::array<std::string_view, 3> words{"NaN", "Infinity", "-Infinity"};
      const auto word =
          std::ranges::find_if(words, [&](auto w) { return text.substr(i).starts_with(w); });
      if (word != words.end()) {
        result += json_string(*word);
        i += word->size() - 1;
        continue;
      }
    }
    result += text[i];
  }
  return result;
}

}  // namespace

Json parse_json(std::string_view text, std::string_view name) {
  try {
    return Json::parse(checked_text(text, name));
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    fail("{} is not valid JSON ({}); correct it or download it again", name,
         printable(what.substr(what.find("] ") + 2), 120));
  }
}

Json read_json_file(const fs::path& path) {
  return parse_json(read_file(path, max_file_bytes), path.string());
}

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace hearth
