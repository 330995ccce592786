#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "train/research/runner.h"

// Which settings a trial inherits, and which it may not touch.

namespace hearth::train {

/// A recipe, and the settings laid over it.
struct Variant {
  std::string recipe_name;  // of a built-in one; empty for the default
  std::string recipe_text;  // of a file, which then counts instead
  SettingTexts settings;
};

/// Whether a setting decides the data, the budget or the evaluation.
bool is_frozen_setting(std::string_view key);

/// `base` with `settings` on top. A recipe, by name or file, starts afresh: it inherits only the
/// sizes that it leaves automatic.
Variant derive_variant(const Variant& base, const std::optional<std::string>& recipe,
                       const SettingTexts& settings);

/// Fixes the sizes that a run scaled to its device, so that later runs do not choose others.
void pin_sizes(Variant& variant, const SettingTexts& resolved);

}  // namespace hearth::train
