#include "train/research/variant.h"

#include <toml++/toml.h>

#include <array>

#include "base/strings.h"

namespace hearth::train {
namespace {

// batch.micro_rows stays automatic: it changes no result, and a larger model may need fewer.
constexpr std::array pinned_sizes{"model.depth", "batch.step_tokens"};
constexpr uint64_t largest_recipe_file = 1'000'000;

bool leaves_automatic(std::string_view recipe_text, std::string_view key) {
  try {
    const toml::table table = toml::parse(without_byte_order_mark(recipe_text));
    return !table.at_path(key) || table.at_path(key) == "auto";
  } catch (const toml::parse_error&) {
    return true;  // the run will say what is wrong with it
  }
}

}  // namespace

bool is_frozen_setting(std::string_view key) {
  return key.starts_with("data.") || key.starts_with("evaluation.") || key == "model.context" ||
         key == "run.budget" || key == "run.steps" || key == "run.untimed_steps";
}

Variant derive_variant(const Variant& base, const std::optional<std::string>& recipe,
                       const SettingTexts& settings) {
  Variant variant = recipe ? Variant() : base;
  if (recipe) {
    if (recipe->ends_with(".toml") || fs::is_regular_file(*recipe)) {
      variant.recipe_text = read_file(*recipe, largest_recipe_file);
    } else {
      variant.recipe_name = *recipe;
    }
    for (const char* key : pinned_sizes) {
      if (base.settings.contains(key) && leaves_automatic(variant.recipe_text, key))
        variant.settings[key] = base.settings.at(key);
    }
  }
  for (const auto& [key, value] : settings) variant.settings[key] = value;
  return variant;
}

void pin_sizes(Variant& variant, const SettingTexts& resolved) {
  for (const char* key : pinned_sizes) {
    if (resolved.contains(key)) variant.settings[key] = resolved.at(key);
  }
}

}  // namespace hearth::train
