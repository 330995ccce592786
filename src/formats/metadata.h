#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace hearth {

/// Typed keys and values: a GGUF header, or a JSON configuration with its keys joined by dots.
///
/// The find_ functions give nothing for an absent key, the others throw. A value of the wrong kind
/// or outside the range is an error that names the file and the key.
class Metadata {
 public:
  /// GGUF's value types. They are kept because llama.cpp wants each key in one exact type.
  enum class Type : uint32_t {
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    F32,
    Bool,
    String,
    Array,
    U64,
    I64,
    F64
  };

  /// Booleans are held as the integers 0 and 1, and a U64 as the int64_t with the same bits.
  struct Value {
    Type type;  // of the items, so never Array
    bool is_array;
    std::variant<std::vector<int64_t>, std::vector<double>, std::vector<std::string>> items;

    bool operator==(const Value&) const = default;
  };
  using Entries = std::map<std::string, Value, std::less<>>;

  /// `origin` names the file in errors.
  explicit Metadata(std::string origin = {});

  /// Nested objects give keys such as "rope_scaling.factor". Nulls are left out, and so are arrays
  /// whose items are not all numbers, all booleans or all strings.
  static Metadata from_json_file(const std::filesystem::path& path);

  const std::string& origin() const { return origin_; }
  const Entries& entries() const { return entries_; }
  const Value* find(std::string_view key) const;
  bool contains(std::string_view key) const { return find(key) != nullptr; }
  /// Whether any key starts with this.
  bool has_prefix(std::string_view prefix) const;

  /// An integer of any width. A float with an integer's value counts, and so does an array whose
  /// items are all the same.
  std::optional<int64_t> find_integer(std::string_view key, int64_t low, int64_t high) const;
  int64_t integer(std::string_view key, int64_t low, int64_t high) const;
  /// A float or an integer.
  std::optional<double> find_number(std::string_view key, double low, double high) const;
  double number(std::string_view key, double low, double high) const;
  std::optional<bool> find_flag(std::string_view key) const;
  std::optional<std::string> find_string(std::string_view key) const;
  std::string string(std::string_view key) const;

  /// The items of an array. A lone value counts as an array of one.
  const std::vector<int64_t>& integers(std::string_view key) const;
  const std::vector<double>& floats(std::string_view key) const;
  const std::vector<std::string>& strings(std::string_view key) const;

  void set(std::string key, Value value);
  void set_integer(std::string key, int64_t value, Type type = Type::U32);
  void set_number(std::string key, double value);  // written as F32
  void set_flag(std::string key, bool value);
  void set_string(std::string key, std::string value);
  void erase(std::string_view key);

 private:
  std::string origin_;
  Entries entries_;
};

}  // namespace hearth
