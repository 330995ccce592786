#include "models/manifest_builder.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "models/family.h"

namespace hearth {
namespace {

constexpr int max_layers = 4096;
constexpr int max_width = 1 << 17;

// A folder saved from the bare model has no prefix.
std::string find_hf_prefix(const TensorTable& tensors) {
  for (const char* prefix : {"model.", "transformer."}) {
    const auto next = tensors.lower_bound(prefix);
    if (next != tensors.end() && next->first.starts_with(prefix)) return prefix;
  }
  return "";
}

}  // namespace

ManifestBuilder::ManifestBuilder(const Checkpoint& source, const Family& family, Manifest& target)
    : checkpoint(source),
      manifest(target),
      family_(family),
      hf_prefix_(find_hf_prefix(source.tensors)) {
  manifest.layers = size("block_count", max_layers);
  manifest.width = size("embedding_length", max_width);
  manifest.context = size("context_length", INT32_MAX);
}

int ManifestBuilder::size(std::string_view setting, int high, std::optional<int> fallback) const {
  if (!fallback || has_setting(setting)) {
    return static_cast<int>(checkpoint.metadata.integer(checkpoint.key(setting), 1, high));
  }
  if (*fallback < 1 || *fallback > high) {
    refuse(fmt::format("its settings imply a {} of {}, outside 1 to {}", setting, *fallback, high));
  }
  return *fallback;
}

float ManifestBuilder::number(std::string_view setting, std::optional<double> fallback) const {
  if (fallback && !has_setting(setting)) return static_cast<float>(*fallback);
  return static_cast<float>(checkpoint.metadata.number(checkpoint.key(setting), 0, 1e30));
}

bool ManifestBuilder::has_setting(std::string_view setting) const {
  return checkpoint.metadata.contains(checkpoint.key(setting));
}

void ManifestBuilder::refuse(std::string_view problem) const {
  fail("{}: {}; download it again, or use another model", checkpoint.path.string(), problem);
}

std::string ManifestBuilder::full_name(std::string_view name) const {
  return layer < 0 ? std::string(name) : fmt::format("blk.{}.{}", layer, name);
}

ManifestBuilder::Location ManifestBuilder::locate(std::string_view name, int expert) const {
  if (!checkpoint.is_folder) return {full_name(name)};
  if (name == "output.weight") return {"lm_head.weight"};
  const std::string_view stem = name.substr(0, name.rfind('.'));
  const std::string_view suffix = name.substr(stem.size());
  Location first{full_name(name)};
  bool matched = false;
  for (const HfName& entry : family_.hf_names) {
    if (entry.gguf != stem) continue;
    Location location{hf_prefix_ + fmt::format(fmt::runtime(entry.hf), layer, expert),
                      entry.transposed && suffix == ".weight",
                      entry.hf.find("{1}") != std::string_view::npos};
    // A stack of experts is a bare parameter, with no suffix.
    if (suffix != ".weight" || !checkpoint.tensors.contains(location.name)) location.name += suffix;
    if (checkpoint.tensors.contains(location.name)) return location;
    if (!std::exchange(matched, true)) first = std::move(location);
  }
  return first;
}

bool ManifestBuilder::has(std::string_view name) const {
  return checkpoint.tensors.contains(locate(name).name);
}

const StoredTensor& ManifestBuilder::find(const std::string& name) const {
  const auto found = checkpoint.tensors.find(name);
  if (found == checkpoint.tensors.end()) refuse(fmt::format("the tensor {} is missing", name));
  return found->second;
}

Tensor ManifestBuilder::take(const std::string& name, const Shape& shape) {
  const StoredTensor& stored = find(name);
  if (!stored.type) {
    std::vector<std::string> known;
    for (const DTypeInfo& type : all_dtypes()) known.emplace_back(type.name);
    fail("{}: the tensor {} has the type {}, which Hearth does not run; use a file made of {}",
         checkpoint.path.string(), name, printable(stored.type_name), join(known, ", "));
  }
  if (stored.shape != shape) {
    refuse(fmt::format("the tensor {} has the shape {} where its settings need {}", name,
                       to_string(stored.shape), to_string(shape)));
  }
  used_.insert(name);
  return Tensor::contiguous(*stored.type, shape, stored.data);
}

WeightId ManifestBuilder::add(WeightEntry entry) {
  manifest.weights.push_back(std::move(entry));
  return {static_cast<int>(manifest.weights.size()) - 1};
}

WeightId ManifestBuilder::weight(std::string_view name, Role role, const Shape& shape) {
  const Location location = locate(name);
  Tensor tensor;
  if (location.per_expert) {
    const Shape one{shape.columns, shape.rows};
    tensor = {take(location.name, one).type, shape, {}};
    for (int expert = 0; expert < shape.matrices; ++expert) {
      const Tensor matrix = take(locate(name, expert).name, one);
      if (matrix.type != tensor.type)
        refuse(fmt::format("the experts of {} differ in type", full_name(name)));
      tensor.matrices.push_back(matrix.matrices[0]);
    }
  } else {
    tensor = take(location.name, location.transposed ? Shape{shape.rows, shape.columns} : shape);
  }
  return add({full_name(name), role, layer, shape, std::move(tensor), location.transposed});
}

WeightId ManifestBuilder::embedding() {
  constexpr std::string_view name = "token_embd.weight";
  const int64_t rows = find(locate(name).name).shape.rows;
  if (rows < 1 || rows > Vocabulary::max_size)
    refuse(fmt::format("its vocabulary has {} tokens", rows));
  manifest.vocabulary = static_cast<int>(rows);
  return weight(name, Role::Lookup, {manifest.width, rows});
}

WeightId ManifestBuilder::part_of(std::string_view fused_name, const Shape& fused_shape, int first,
                                  std::string_view name, Role role, int rows) {
  Tensor tensor = take(locate(fused_name).name, fused_shape);
  tensor.shape.rows = rows;
  for (Region& matrix : tensor.matrices) {
    matrix = matrix.slice(first * tensor.row_bytes(), rows * tensor.row_bytes());
  }
  const Shape shape = tensor.shape;
  return add({full_name(name), role, layer, shape, std::move(tensor)});
}

WeightId ManifestBuilder::derived(std::string name, const std::vector<float>& values) {
  const Shape shape{static_cast<int64_t>(values.size())};
  return add({std::move(name), Role::Derived, layer, shape,
              Tensor::from_floats(DType::F32, shape, values)});
}

SlotId ManifestBuilder::kv_slot(KvShape shape, int query_heads, int window) {
  const auto kind = window > 0 ? StateSlot::Kind::Ring : StateSlot::Kind::Paged;
  manifest.slots.push_back({kind, layer, shape, query_heads, window});
  return {static_cast<int>(manifest.slots.size()) - 1};
}

SlotId ManifestBuilder::fixed_slot(DeltaShape cell) {
  manifest.slots.push_back({.kind = StateSlot::Kind::Fixed, .layer = layer, .cell = cell});
  return {static_cast<int>(manifest.slots.size()) - 1};
}

ScratchId ManifestBuilder::scratch(std::string_view name, int64_t items_per_row) {
  std::vector<ScratchEntry>& all = manifest.scratch;
  auto entry = std::ranges::find(all, name, &ScratchEntry::name);
  if (entry == all.end()) entry = all.insert(entry, {std::string(name), 0});
  entry->items_per_row = std::max(entry->items_per_row, items_per_row);
  return {static_cast<int>(entry - all.begin())};
}

void ManifestBuilder::check_all_used() const {
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (used_.contains(name)) continue;
    refuse(fmt::format("the tensor {} has no place in the {} architecture", printable(name),
                       family_.name));
  }
}

}  // namespace hearth
