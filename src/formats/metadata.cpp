#include "formats/metadata.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/strings.h"

namespace hearth {
namespace {

using Type = Metadata::Type;
using Value = Metadata::Value;

size_t item_count(const Value& value) {
  return std::visit([](const auto& items) { return items.size(); }, value.items);
}

template <class Item>
const std::vector<Item>* items_of(const Value& value) {
  return std::get_if<std::vector<Item>>(&value.items);
}

/// The one item of a lone value, or of an array that repeats it. Null for any other value.
template <class Item>
const Item* sole_item(const Value& value) {
  const auto* items = items_of<Item>(value);
  if (items == nullptr || items->empty()) return nullptr;
  const bool is_uniform = std::ranges::adjacent_find(*items, std::not_equal_to()) == items->end();
  return is_uniform ? items->data() : nullptr;
}

std::optional<double> as_number(const Value& value) {
  if (const auto* number = sole_item<double>(value)) return *number;
  const auto* integer = sole_item<int64_t>(value);
  if (integer == nullptr || value.type == Type::Bool) return std::nullopt;
  if (value.type == Type::U64) return static_cast<double>(static_cast<uint64_t>(*integer));
  return static_cast<double>(*integer);
}

std::optional<int64_t> as_integer(const Value& value) {
  if (const auto* number = sole_item<double>(value)) {
    if (std::abs(*number) >= 0x1p63 || *number != std::trunc(*number)) return std::nullopt;
    return static_cast<int64_t>(*number);
  }
  const auto* integer = sole_item<int64_t>(value);
  if (integer == nullptr || value.type == Type::Bool) return std::nullopt;
  if (value.type == Type::U64 && *integer < 0) return std::nullopt;
  return *integer;
}

std::string describe(const Value& value) {
  if (value.is_array || item_count(value) != 1) {
    const char* kind = value.type == Type::Bool   ? "booleans"
                       : items_of<int64_t>(value) ? "integers"
                       : items_of<double>(value)  ? "floats"
                                                  : "strings";
    return fmt::format("an array of {} {}", item_count(value), kind);
  }
  if (const auto* text = sole_item<std::string>(value)) return '"' + printable(*text, 40) + '"';
  if (const auto* number = sole_item<double>(value)) return fmt::format("{}", *number);
  const int64_t integer = items_of<int64_t>(value)->front();
  if (value.type == Type::Bool) return integer != 0 ? "true" : "false";
  if (value.type == Type::U64) return std::to_string(static_cast<uint64_t>(integer));
  return std::to_string(integer);
}

/// Says that a key is absent, or what it holds in place of `expected`.
[[noreturn]] void refuse(const Metadata& metadata, std::string_view key,
                         std::string_view expected) {
  constexpr std::string_view cure = "download or convert the model again";
  const Value* value = metadata.find(key);
  if (value == nullptr) fail("{} lacks the key {}; {}", metadata.origin(), printable(key), cure);
  fail("{}: {} is {} but must be {}; {}", metadata.origin(), printable(key), describe(*value),
       expected, cure);
}

template <class Item>
Item required(std::optional<Item> found, const Metadata& metadata, std::string_view key) {
  if (!found) refuse(metadata, key, "present");
  return *std::move(found);
}

template <class Item>
const std::vector<Item>& array(const Metadata& metadata, std::string_view key,
                               std::string_view expected) {
  static const std::vector<Item> none;
  if (const Value* value = metadata.find(key)) {
    if (const auto* items = items_of<Item>(*value)) return *items;
    if (item_count(*value) == 0) return none;
  }
  refuse(metadata, key, expected);
}

}  // namespace

Metadata::Metadata(std::string origin) : origin_(std::move(origin)) {}

const Value* Metadata::find(std::string_view key) const {
  const auto entry = entries_.find(key);
  return entry == entries_.end() ? nullptr : &entry->second;
}

bool Metadata::has_prefix(std::string_view prefix) const {
  const auto next = entries_.lower_bound(prefix);
  return next != entries_.end() && next->first.starts_with(prefix);
}

std::optional<int64_t> Metadata::find_integer(std::string_view key, int64_t low,
                                              int64_t high) const {
  const Value* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (const auto found = as_integer(*value); found && *found >= low && *found <= high) return found;
  refuse(*this, key, fmt::format("an integer from {} to {}", low, high));
}

int64_t Metadata::integer(std::string_view key, int64_t low, int64_t high) const {
  return required(find_integer(key, low, high), *this, key);
}

std::optional<double> Metadata::find_number(std::string_view key, double low, double high) const {
  const Value* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (const auto found = as_number(*value); found && *found >= low && *found <= high) return found;
  refuse(*this, key, fmt::format("a number from {} to {}", low, high));
}

double Metadata::number(std::string_view key, double low, double high) const {
  return required(find_number(key, low, high), *this, key);
}

std::optional<bool> Metadata::find_flag(std::string_view key) const {
  const Value* value = find(key);
  if (value == nullptr) return std::nullopt;
  const auto* flag = sole_item<int64_t>(*value);
  if (flag == nullptr || (*flag != 0 && *flag != 1)) refuse(*this, key, "true or false");
  return *flag == 1;
}

std::optional<std::string> Metadata::find_string(std::string_view key) const {
  const Value* value = find(key);
  if (value == nullptr) return std::nullopt;
  const auto* text = sole_item<std::string>(*value);
  if (text == nullptr) refuse(*this, key, "a string");
  return *text;
}

std::string Metadata::string(std::string_view key) const {
  return required(find_string(key), *this, key);
}

const std::vector<int64_t>& Metadata::integers(std::string_view key) const {
  return array<int64_t>(*this, key, "an array of integers");
}

const std::vector<double>& Metadata::floats(std::string_view key) const {
  return array<double>(*this, key, "an array of floats");
}

const std::vector<std::string>& Metadata::strings(std::string_view key) const {
  return array<std::string>(*this, key, "an array of strings");
}

void Metadata::set(std::string key, Value value) {
  entries_.insert_or_assign(std::move(key), std::move(value));
}

void Metadata::set_integer(std::string key, int64_t value, Type type) {
  set(std::move(key), {type, false, std::vector{value}});
}

void Metadata::set_number(std::string key, double value) {
  set(std::move(key), {Type::F32, false, std::vector{value}});
}

void Metadata::set_flag(std::string key, bool value) {
  set_integer(std::move(key), value ? 1 : 0, Type::Bool);
}

void Metadata::set_string(std::string key, std::string value) {
  set(std::move(key), {Type::String, false, std::vector{std::move(value)}});
}

void Metadata::erase(std::string_view key) {
  if (const auto entry = entries_.find(key); entry != entries_.end()) entries_.erase(entry);
}

}  // namespace hearth
