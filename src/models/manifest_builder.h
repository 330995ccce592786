#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "models/checkpoint.h"
#include "models/manifest.h"

namespace hearth {

struct Family;

/// What an architecture's constructor declares its needs to. Each tensor is found in the checkpoint
/// and checked at once, so a wrong file fails before anything is loaded.
///
/// Names are GGUF's, without "blk.N.", which follows from the current layer.
class ManifestBuilder {
 public:
  /// Reads the sizes that every architecture has.
  ManifestBuilder(const Checkpoint& checkpoint, const Family& family, Manifest& manifest);

  const Checkpoint& checkpoint;
  Manifest& manifest;
  int layer = -1;

  /// A setting from 1 to `high`. Without a fallback it is required.
  int size(std::string_view setting, int high, std::optional<int> fallback = std::nullopt) const;
  float number(std::string_view setting, std::optional<double> fallback = std::nullopt) const;
  bool has_setting(std::string_view setting) const;
  /// Throws "FILE: PROBLEM; CURE" about settings that do not fit together or are not implemented.
  [[noreturn]] void refuse(std::string_view problem) const;

  bool has(std::string_view name) const;
  WeightId weight(std::string_view name, Role role, const Shape& shape);
  WeightId matrix(std::string_view name, int columns, int rows) {
    return weight(name, Role::Matrix, {columns, rows});
  }
  WeightId vector(std::string_view name, int size) { return weight(name, Role::Vector, {size}); }
  WeightId optional_vector(std::string_view name, int size) {
    return has(name) ? vector(name, size) : WeightId{};
  }
  /// The token embedding, whose rows give the size of the vocabulary.
  WeightId embedding();
  /// Rows `first` onward of each matrix of a tensor that fuses several, listed under `name`.
  WeightId part_of(std::string_view fused_name, const Shape& fused_shape, int first,
                   std::string_view name, Role role, int rows);
  WeightId derived(std::string name, const std::vector<float>& values);

  /// A ring if it has a window, and paged if that is 0.
  SlotId kv_slot(KvShape shape, int query_heads, int window);
  SlotId fixed_slot(DeltaShape cell);
  /// Calls with one name share their memory.
  ScratchId scratch(std::string_view name, int64_t items_per_row);

  /// Refuses a tensor that nothing asked for, since leaving it out would change the answers.
  void check_all_used() const;

 private:
  struct Location {
    std::string name;  // in the files
    bool transposed = false;
    bool per_expert = false;  // `name` is that of one expert's matrix
  };

  std::string full_name(std::string_view name) const;
  Location locate(std::string_view name, int expert = 0) const;
  const StoredTensor& find(const std::string& name) const;
  Tensor take(const std::string& name, const Shape& shape);
  WeightId add(WeightEntry entry);

  const Family& family_;
  std::string hf_prefix_;
  std::set<std::string> used_;
};

}  // namespace hearth
