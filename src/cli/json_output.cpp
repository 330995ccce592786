#include "cli/json_output.h"

#include <cmath>

#include <fmt/core.h>

#include "base/json.h"
#include "base/strings.h"

namespace hearth::cli {

JsonObject& JsonObject::add(std::string_view key, std::string_view value) {
  return add_text(key, json_string(value));
}

JsonObject& JsonObject::add(std::string_view key, double value) {
  return add_text(key, std::isfinite(value) ? fmt::format("{}", value) : "null");
}

JsonObject& JsonObject::add(std::string_view key, bool value) {
  return add_text(key, value ? "true" : "false");
}

JsonObject& JsonObject::add(std::string_view key, const JsonObject& value) {
  return add_text(key, value.str());
}

JsonObject& JsonObject::add(std::string_view key, const std::vector<JsonObject>& values) {
  std::vector<std::string> items;
  items.reserve(values.size());
  for (const JsonObject& value : values) items.push_back(value.str());
  return add_text(key, "[" + join(items, ", ") + "]");
}

JsonObject& JsonObject::add_text(std::string_view key, std::string_view json) {
  members_ += fmt::format("{}{}: {}", members_.empty() ? "" : ", ", json_string(key), json);
  return *this;
}

}  // namespace hearth::cli
