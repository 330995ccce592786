#include "server/protocols/field.h"

#include <algorithm>
#include <cmath>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "base/strings.h"
#include "server/refusal.h"

namespace hearth::server::protocols {
namespace {

std::optional<int64_t> exact_integer(const Json& value) {
  if (value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX) return std::nullopt;
  if (value.is_number_integer()) return value.get<int64_t>();
  if (!value.is_number_float()) return std::nullopt;
  const double number = value.get<double>();
  if (number != std::floor(number) || std::abs(number) >= 0x1p63) return std::nullopt;
  return static_cast<int64_t>(number);
}

/// Strings are not quoted, since they may be a prompt and errors are logged.
std::string description_of(const Json& value) {
  if (value.is_string()) return "a string";
  if (value.is_array()) return "a list";
  if (value.is_object()) return "an object";
  return value.dump();
}

}  // namespace

Field::Field(const Json* value, std::string path)
    : value_(value != nullptr && value->is_null() ? nullptr : value), path_(std::move(path)) {}

bool Field::is_string() const {
  return value_ != nullptr && value_->is_string();
}

bool Field::is_number() const {
  return value_ != nullptr && value_->is_number();
}

bool Field::is_flag() const {
  return value_ != nullptr && value_->is_boolean();
}

bool Field::is_list() const {
  return value_ != nullptr && value_->is_array();
}

bool Field::is_empty() const {
  return value_ == nullptr || (is_string() ? string().empty() : value_->empty());
}

Field Field::operator[](std::string_view key) const {
  if (asked_ != nullptr) asked_->emplace(key);
  if (value_ == nullptr) return {nullptr, path_to(key)};
  const Json& object = expect(value_->is_object(), "an object");
  const auto member = object.find(std::string(key));
  return {member == object.end() ? nullptr : &*member, path_to(key)};
}

std::vector<Field> Field::items() const {
  std::vector<Field> result;
  if (value_ == nullptr) return result;
  const size_t count = expect(is_list(), "a list").size();
  check_count();
  for (size_t i = 0; i < count; ++i) result.push_back(item(i));
  return result;
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  std::vector<std::pair<std::string, Field>> result;
  if (value_ == nullptr) return result;
  const Json& object = expect(value_->is_object(), "an object");
  check_count();
  for (const auto& [key, member] : object.get_ref<const Json::object_t&>())
    result.emplace_back(key, Field(&member, path_to(printable(key))));
  return result;
}

const Field& Field::required() const {
  if (value_ == nullptr) refuse("is required");
  return *this;
}

const Json& Field::json() const {
  return *required().value_;
}

const std::string& Field::string() const {
  return expect(is_string(), "a string").get_ref<const std::string&>();
}

double Field::number() const {
  return expect(is_number(), "a number").get<double>();
}

int64_t Field::integer(int64_t low, int64_t high) const {
  const std::optional<int64_t> value = exact_integer(json());
  if (value && *value >= low && *value <= high) return *value;
  std::string range = " of 64 bits";
  if (low != INT64_MIN) range = fmt::format(" from {} to {}", low, high);
  if (value && high == INT64_MAX) range = fmt::format(" of at least {}", low);
  refuse(fmt::format("must be an integer{}, not {}", range, description_of(*value_)));
}

std::vector<Token> Field::tokens() const {
  std::vector<Token> result(expect(is_list(), "a list of token ids").size());
  for (size_t i = 0; i < result.size(); ++i)
    result[i] = static_cast<Token>(item(i).integer(0, INT32_MAX));
  return result;
}

std::string Field::object_text() const {
  return expect(json().is_object(), "an object").dump();
}

const std::string& Field::one_of(std::initializer_list<std::string_view> words) const {
  const std::string& word = string();
  if (std::ranges::find(words, word) != words.end()) return word;
  refuse(fmt::format("is \"{}\", which is not supported; use {}{}", printable(word, 40),
                     words.size() > 1 ? "one of " : "",
                     fmt::join(words.begin(), words.end(), ", ")));
}

std::string Field::string_or(std::string_view fallback) const {
  return value_ != nullptr ? string() : std::string(fallback);
}

std::optional<double> Field::find_number() const {
  return *this ? std::optional(number()) : std::nullopt;
}

bool Field::flag_or(bool fallback) const {
  return value_ != nullptr ? expect(is_flag(), "true or false").get<bool>() : fallback;
}

std::optional<int64_t> Field::find_integer(int64_t low, int64_t high) const {
  if (value_ == nullptr) return std::nullopt;
  return integer(low, high);
}

void Field::refuse(std::string_view complaint) const {
  throw Refusal(400, fmt::format("{} {}", path_, complaint), path_);
}

void Field::forbid(std::string_view reason) const {
  if (is_empty() || (is_flag() && !flag_or(false))) return;
  refuse(fmt::format("is not supported: {}", reason));
}

Field Field::item(size_t index) const {
  return {&(*value_)[index], fmt::format("{}[{}]", path_, index)};
}

std::string Field::path_to(std::string_view key) const {
  return fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key);
}

const Json& Field::expect(bool is_right, std::string_view kind) const {
  if (!is_right) refuse(fmt::format("must be {}, not {}", kind, description_of(json())));
  return *value_;
}

void Field::check_count() const {
  if (value_->size() > max_items) refuse(fmt::format("may have {} items at most", max_items));
}

Json parse_body(const HttpRequest& request) {
  Json body;
  try {
    body = parse_json(request.body, "the body");
  } catch (const Error& error) {
    throw Refusal(400, error.what());
  }
  if (!body.is_object()) throw Refusal(400, "the body must be a JSON object");
  return body;
}

}  // namespace hearth::server::protocols
