#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "formats/metadata.h"

namespace hearth {

/// The contents of a tokenizer.json, not yet interpreted.
struct TokenizerJson {
  std::vector<std::string> tokens;  // model.vocab by id; empty where an id is missing
  std::vector<std::string> merges;  // model.merges, each as "left right"
  /// Every other value under its path, with the items of arrays numbered: "added_tokens.0.id".
  Metadata settings;
};

/// Reads the file in one pass, without building a document of its hundred thousand keys.
TokenizerJson read_tokenizer_json(const std::filesystem::path& path);

/// A small JSON file in the form of TokenizerJson::settings. One that is absent has no keys.
Metadata read_tokenizer_settings(const std::filesystem::path& path);

/// The paths of the items of the array at `path`, in order.
std::vector<std::string> items_of(const Metadata& settings, const std::string& path);

}  // namespace hearth
