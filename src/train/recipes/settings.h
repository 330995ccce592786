#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"

namespace hearth::train {

/// A mistake in a recipe or on the command line.
class SettingError : public Error {
 public:
  using Error::Error;
};

/// Every setting of a run, under keys such as "model.depth". A built-in recipe says which there
/// are, and of what kind, so a new setting needs only a line there.
class Settings {
 public:
  /// A built-in recipe by name, or a TOML file that changes one.
  static Settings open(const std::string& name_or_file);
  /// `origin` names the text in errors.
  static Settings parse(std::string_view toml, std::string_view origin);

  /// The built-in recipe that these stem from.
  const std::string& recipe() const { return recipe_; }

  /// `text` is as typed: a string needs no quotes.
  void set(std::string_view key, std::string_view text);
  void set(std::string_view key, int64_t value) { set(key, std::to_string(value)); }

  bool has(std::string_view key) const { return values_.contains(key); }
  bool is_auto(std::string_view key) const;

  // These refuse a value outside their limits.
  int64_t large_integer(std::string_view key, int64_t low, int64_t high) const;
  int integer(std::string_view key, int low, int high) const;
  double number(std::string_view key, double low, double high) const;
  bool flag(std::string_view key) const;
  const std::string& text(std::string_view key) const;
  const std::string& choice(std::string_view key, const std::vector<std::string>& choices) const;

  /// Throws "KEY = VALUE DEMAND".
  [[noreturn]] void refuse(std::string_view key, std::string_view demand) const;

  /// Each value as set() takes it.
  std::map<std::string, std::string> texts() const;
  std::string toml() const;

 private:
  struct Auto {};
  using Value = std::variant<Auto, int64_t, double, bool, std::string>;

  static std::string text_of(const Value& value);
  const Value& find(std::string_view key) const;

  std::string recipe_;
  std::map<std::string, Value, std::less<>> values_;
};

}  // namespace hearth::train
