#pragma once

#include <span>
#include <string_view>

namespace hearth::train {

struct BuiltInRecipe {
  std::string_view name, text;
};

/// The TOML files of this folder, which the build embeds.
std::span<const BuiltInRecipe> built_in_recipes();

}  // namespace hearth::train
