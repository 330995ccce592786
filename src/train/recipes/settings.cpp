#include "train/recipes/settings.h"

#include <toml++/toml.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/file.h"
#include "base/json.h"
#include "base/numbers.h"
#include "base/strings.h"
#include "train/recipes/built_in.h"

namespace hearth::train {
namespace {

constexpr uint64_t largest_recipe = 1'000'000;
constexpr std::string_view scaled_keys[] = {"model.depth",       "model.context",
                                            "batch.step_tokens", "batch.micro_rows",
                                            "evaluation.tokens", "run.steps"};

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  throw SettingError(fmt::format(format, std::forward<Args>(args)...));
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a.substr(0, 100)) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = std::exchange(diagonal, row[j]) + (letter == b[j - 1] ? 0 : 1);
      row[j] = std::min({row[j] + 1, row[j - 1] + 1, replaced});
    }
  }
  return row.back();
}

/// Takes 1e6 and 524_288 too.
std::optional<double> parse_number(std::string_view text) {
  std::string digits(text.substr(text.starts_with('+') ? 1 : 0));
  std::erase(digits, '_');
  double value = 0;
  const auto [end, error] = read_number(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || end != digits.data() + digits.size() || !std::isfinite(value))
    return {};
  return value;
}

toml::table parse_toml(std::string_view text, std::string_view origin) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    reject("{} is in UTF-16; save it as UTF-8", origin);
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    reject("{}, line {}: {}", origin, error.source().begin.line,
           printable(error.description(), 200));
  }
}

/// Calls visit(key, node) for each value but the recipe's name.
void for_values(const toml::table& file, auto visit) {
  for (const auto& [section, node] : file) {
    if (!node.is_table()) {
      if (section != "recipe") visit(std::string(section.str()), node);
      continue;
    }
    for (const auto& [name, value] : *node.as_table())
      visit(fmt::format("{}.{}", section.str(), name.str()), value);
  }
}

const BuiltInRecipe* find_built_in(std::string_view name) {
  const auto found =
      std::ranges::find(built_in_recipes(), lowercase_ascii(name), &BuiltInRecipe::name);
  return found == built_in_recipes().end() ? nullptr : &*found;
}

[[noreturn]] void reject_recipe(std::string_view name) {
  std::vector<std::string> names;
  for (const BuiltInRecipe& recipe : built_in_recipes()) names.emplace_back(recipe.name);
  reject("there is no recipe '{}'; choose {}, or a TOML file", printable(name), join(names, ", "));
}

}  // namespace

Settings Settings::open(const std::string& name_or_file) {
  if (const BuiltInRecipe* recipe = find_built_in(name_or_file))
    return parse(recipe->text, recipe->name);
  std::error_code ignored;
  if (!fs::exists(name_or_file, ignored)) reject_recipe(name_or_file);
  return parse(read_file(name_or_file, largest_recipe), name_or_file);
}

Settings Settings::parse(std::string_view toml, std::string_view origin) {
  const auto value_of = [&](const std::string& key, const toml::node& node) -> Value {
    if (node.is_integer()) return **node.as_integer();
    if (node.is_floating_point()) return **node.as_floating_point();
    if (node.is_boolean()) return **node.as_boolean();
    if (node.is_string()) return **node.as_string();
    reject("{} must be a number, a string, true or false", printable(key));
  };
  const toml::table file = parse_toml(toml, origin);
  const std::string name = file["recipe"].value_or("autoresearch");
  const BuiltInRecipe* base = find_built_in(name);
  if (base == nullptr) reject_recipe(name);

  Settings settings;
  settings.recipe_ = base->name;
  for_values(
      parse_toml(base->text, base->name), [&](const std::string& key, const toml::node& node) {
        settings.values_[key] = node.value<std::string>() == "auto" ? Auto() : value_of(key, node);
      });
  for_values(file, [&](const std::string& key, const toml::node& node) {
    try {
      settings.set(key, text_of(value_of(key, node)));
    } catch (const SettingError& error) {
      reject("{}, line {}: {}", origin, node.source().begin.line, error.what());
    }
  });
  return settings;
}

const Settings::Value& Settings::find(std::string_view key) const {
  if (const auto found = values_.find(key); found != values_.end()) return found->second;
  const auto distance = [&](const auto& entry) {
    const std::string_view known = entry.first;
    return std::min(edit_distance(key, known),
                    edit_distance(key, known.substr(known.find('.') + 1)));
  };
  reject("{} has no setting {}; the nearest is {}, and `hearth train --show-recipe` lists them",
         recipe_, printable(key), std::ranges::min_element(values_, {}, distance)->first);
}

void Settings::set(std::string_view key, std::string_view text) {
  Value value = find(key);
  const std::string word = lowercase_ascii(trim_ascii(text));
  const std::optional<double> number = parse_number(word);
  const bool may_be_auto = std::ranges::count(scaled_keys, key) > 0;
  const auto expect = [&](bool is_right, std::string_view kind) {
    if (!is_right)
      reject("{} takes {}{}, not '{}'", key, kind, may_be_auto ? " or auto" : "", printable(text));
  };
  if (std::holds_alternative<std::string>(value)) {
    value = std::string(text);
  } else if (std::holds_alternative<bool>(value)) {
    expect(word == "true" || word == "false", "true or false");
    value = word == "true";
  } else if (std::holds_alternative<double>(value)) {
    expect(number.has_value(), "a number");
    value = *number;
  } else if (may_be_auto && word == "auto") {
    value = Auto();
  } else {
    expect(number && *number == std::round(*number) && std::abs(*number) < 0x1p53,
           "a whole number");
    value = static_cast<int64_t>(*number);
  }
  values_.find(key)->second = std::move(value);
}

bool Settings::is_auto(std::string_view key) const {
  return std::holds_alternative<Auto>(find(key));
}

int64_t Settings::large_integer(std::string_view key, int64_t low, int64_t high) const {
  const auto* value = std::get_if<int64_t>(&find(key));
  if (value == nullptr || *value < low || *value > high)
    refuse(key, fmt::format("must be a whole number from {} to {}", low, high));
  return *value;
}

int Settings::integer(std::string_view key, int low, int high) const {
  return static_cast<int>(large_integer(key, low, high));
}

double Settings::number(std::string_view key, double low, double high) const {
  const std::optional<double> value = parse_number(text_of(find(key)));
  if (!value || *value < low || *value > high)
    refuse(key, fmt::format("must be from {} to {}", low, high));
  return *value;
}

bool Settings::flag(std::string_view key) const {
  const auto* value = std::get_if<bool>(&find(key));
  if (value == nullptr) refuse(key, "must be true or false");
  return *value;
}

const std::string& Settings::text(std::string_view key) const {
  const auto* value = std::get_if<std::string>(&find(key));
  if (value == nullptr) refuse(key, "must be a string");
  return *value;
}

const std::string& Settings::choice(std::string_view key,
                                    const std::vector<std::string>& choices) const {
  if (std::ranges::count(choices, text(key)) == 0) refuse(key, "must be " + join(choices, " or "));
  return text(key);
}

void Settings::refuse(std::string_view key, std::string_view demand) const {
  reject("{} = {} {}", key, printable(text_of(find(key))), demand);
}

std::string Settings::text_of(const Value& value) {
  const auto spell = []<class T>(const T& held) {
    if constexpr (std::is_same_v<T, Auto>) {
      return std::string("auto");
    } else {
      return fmt::format("{}", held);
    }
  };
  return std::visit(spell, value);
}

std::map<std::string, std::string> Settings::texts() const {
  std::map<std::string, std::string> all;
  for (const auto& [key, value] : values_) all[key] = text_of(value);
  return all;
}

std::string Settings::toml() const {
  std::string file = fmt::format("recipe = {}\n", json_string(recipe_));
  std::string section;
  for (const auto& [key, value] : values_) {
    const size_t dot = key.find('.');
    if (std::exchange(section, key.substr(0, dot)) != key.substr(0, dot))
      file += fmt::format("\n[{}]\n", section);
    const bool is_text =
        std::holds_alternative<std::string>(value) || std::holds_alternative<Auto>(value);
    file += fmt::format("{} = {}\n", key.substr(dot + 1),
                        is_text ? json_string(text_of(value)) : text_of(value));
  }
  return file;
}

}  // namespace hearth::train
