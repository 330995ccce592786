#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "base/leftovers.h"

// The names of what runs and series write. Their folder may lie inside the data's, or be the same,
// and their files must never be read as data.

namespace hearth::train {

/// Each marks its folder, and stays there.
inline constexpr std::string_view run_lock_name = "run.lock", series_lock_name = "series.lock";

inline constexpr std::array<std::string_view, 11> run_file_names{
    "checkpoint.bin", "result.json",    "model.gguf",     "model.bin",
    "sample.txt",     "recipe.toml",    "losses.tsv",     "loss.svg",
    "train.npy",      "validation.npy", "token_bytes.npy"};

/// Or what a kill has left of one.
inline bool is_run_file(std::string_view name) {
  return name == run_lock_name || std::ranges::count(run_file_names, name) > 0 ||
         std::ranges::count(run_file_names, target_of_draft(name)) > 0;
}

}  // namespace hearth::train
