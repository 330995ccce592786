#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hearth::cli {

/// The one object that --json prints. Invalid UTF-8 becomes U+FFFD, and a number that is not finite
/// becomes null.
class JsonObject {
 public:
  JsonObject& add(std::string_view key, std::string_view value);
  JsonObject& add(std::string_view key, const char* value) {
    return add(key, std::string_view(value));
  }
  JsonObject& add(std::string_view key, double value);
  JsonObject& add(std::string_view key, bool value);
  JsonObject& add(std::string_view key, const JsonObject& value);
  JsonObject& add(std::string_view key, const std::vector<JsonObject>& values);
  JsonObject& add(std::string_view key, std::integral auto value) {
    return add_text(key, std::to_string(value));
  }

  /// On one line, with no newline.
  std::string str() const { return "{" + members_ + "}"; }

 private:
  JsonObject& add_text(std::string_view key, std::string_view json);

  std::string members_;
};

}  // namespace hearth::cli
