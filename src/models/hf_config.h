#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "models/checkpoint.h"

namespace hearth {

/// Translates a folder's config.json into the GGUF settings of its checkpoint.
struct HfConfig {
  HfConfig(const Metadata& config, Checkpoint& target) : json(config), checkpoint(target) {}

  const Metadata& json;
  Checkpoint& checkpoint;

  /// Copies a positive integer and returns it. Without a fallback the key is required.
  int64_t copy_size(std::string_view setting, std::string_view key,
                    std::optional<int64_t> fallback = std::nullopt) const;
  void copy_number(std::string_view setting, std::string_view key, double fallback) const;
  void copy_flag(std::string_view setting, std::string_view key, bool fallback) const;
  void set_size(std::string_view setting, int64_t size) const;
  void set_number(std::string_view setting, double value) const;
  void set_array(std::string_view setting, std::vector<int64_t> items,
                 Metadata::Type type = Metadata::Type::I32) const;
  /// One size divided by another. A remainder is refused.
  int64_t quotient(std::string_view key, std::string_view divisor_key) const;

  /// For each layer, 1 if `layer_types` gives it this type and 0 if it has full attention. Without
  /// that key, full attention comes last in each period.
  std::vector<int64_t> layers_of_type(std::string_view type, std::string_view period_key,
                                      int period) const;
  /// Stores such a list for Settings::layer_is: as a period if it has one.
  void set_pattern(std::string_view list_setting, std::string_view period_setting,
                   const std::vector<int64_t>& layers) const;

  // These refuse a value that changes the maths in a way that is not implemented. An absent key
  // passes.
  void require_one_of(std::string_view key, std::initializer_list<std::string_view> allowed) const;
  void require_flag(std::string_view key, bool allowed) const;
  void require_number(std::string_view key, double allowed) const;
  [[noreturn]] void refuse(std::string_view feature) const;

  /// A tied model uses its embedding as its output matrix, even if the folder holds both.
  void tie_embeddings(bool by_default) const;
};

/// The folder's own sampling defaults, as the `general.sampling.*` keys.
void translate_generation_config(Checkpoint& checkpoint);

}  // namespace hearth
