#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"
#include "server/exchange.h"
#include "text/prompt.h"

namespace hearth::server::protocols {

/// A place in a request's JSON, which must outlive it. Null is as absent. A value that is not what
/// was asked for is a Refusal that names its path, such as messages[2].content.
class Field {
 public:
  /// Of a list or an object that is gone through. Token ids do not count.
  static constexpr size_t max_items = 65536;

  /// `asked` collects the keys that are looked up in the body itself.
  explicit Field(const Json& body, std::set<std::string>* asked = nullptr)
      : Field(&body, std::string()) {
    asked_ = asked;
  }
  explicit Field(Json&&, std::set<std::string>* = nullptr) = delete;

  /// Whether it is present.
  explicit operator bool() const { return value_ != nullptr; }
  const std::string& path() const { return path_; }
  bool is_string() const;
  bool is_number() const;
  bool is_flag() const;
  bool is_list() const;
  /// Absent, or a string, list or object with nothing in it.
  bool is_empty() const;

  // One that is absent has no members and no items.
  Field operator[](std::string_view key) const;
  std::vector<Field> items() const;
  std::vector<std::pair<std::string, Field>> members() const;

  // These refuse one that is absent.
  const Field& required() const;
  const Json& json() const;
  const std::string& string() const;
  double number() const;
  /// 3.0 counts as one.
  int64_t integer(int64_t low = INT64_MIN, int64_t high = INT64_MAX) const;
  std::vector<Token> tokens() const;
  /// An object as JSON text, with its keys in the order in which they came.
  std::string object_text() const;
  const std::string& one_of(std::initializer_list<std::string_view> words) const;

  std::string string_or(std::string_view fallback) const;
  bool flag_or(bool fallback) const;
  std::optional<double> find_number() const;
  std::optional<int64_t> find_integer(int64_t low = INT64_MIN, int64_t high = INT64_MAX) const;

  /// `complaint` follows the path: "must be shorter".
  [[noreturn]] void refuse(std::string_view complaint) const;
  /// Refuses it as not supported, unless it is empty or false.
  void forbid(std::string_view reason) const;

 private:
  Field(const Json* value, std::string path);

  Field item(size_t index) const;
  std::string path_to(std::string_view key) const;
  const Json& expect(bool is_right, std::string_view kind) const;
  void check_count() const;

  const Json* value_;
  std::string path_;
  std::set<std::string>* asked_ = nullptr;
};

/// Refuses a body that is not a JSON object.
Json parse_body(const HttpRequest& request);

}  // namespace hearth::server::protocols
