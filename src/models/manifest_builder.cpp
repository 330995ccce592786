#include "models/manifest_builder.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "models/draft_block.h"
#include "models/family.h"

namespace hearth {
namespace {

constexpr int max_width = 1 << 17;

/// llama.cpp's converter may put the rows of two matrices in one tensor.
struct Merge {
  std::string_view both, first, second;
};

constexpr Merge merges[] = {
    {"attn_qkv_gate.weight", "attn_qkv.weight", "attn_gate.weight"},
    {"ssm_beta_alpha.weight", "ssm_beta.weight", "ssm_alpha.weight"},
    {"hc_attn_down_inject.weight", "hc_attn_down.weight", "hc_attn_inject.weight"},
    {"hc_ffn_down_inject.weight", "hc_ffn_down.weight", "hc_ffn_inject.weight"},
};

// A folder saved from the bare model has no prefix.
std::string find_hf_prefix(const Checkpoint& checkpoint) {
  for (const char* prefix : {"model.language_model.", "language_model.model.", "language_model.",
                             "model.", "transformer.", "bert."}) {
    if (checkpoint.has_tensors_under(prefix)) return prefix;
  }
  return "";
}

// A convolution's filters are (channels, 1, taps) in a folder.
Shape squeezed(const Shape& shape) {
  return shape.rows == 1 ? Shape{shape.columns, shape.matrices} : shape;
}

std::string with_ending(std::string_view name, std::string_view ending) {
  return std::string(name.substr(0, name.rfind('.'))).append(ending);
}

Shape shape_in_folder(Shape shape, Role role, const Layout& layout) {
  (role == Role::Vector ? shape.columns : shape.rows) *= layout.outputs_apart();
  if (layout.transposed) std::swap(shape.columns, shape.rows);
  return shape;
}

}  // namespace

ManifestBuilder::ManifestBuilder(const Checkpoint& source, const Family& family, Manifest& target,
                                 bool with_draft_head)
    : Settings(source),
      manifest(target),
      includes_draft_head(with_draft_head),
      family_(family),
      hf_prefix_(find_hf_prefix(source)) {
  manifest.layers = layers_of(checkpoint);
  manifest.width = size("embedding_length", max_width);
  manifest.context = size("context_length", INT32_MAX);
  manifest.causal = family.causal;
  if (flag("attention.causal", family.causal) != family.causal)
    not_implemented(fmt::format("{} = {}", checkpoint.key("attention.causal"), !family.causal));
  leave_out_draft_layers();
}

// Multi-token prediction drafts tokens for speculation, and has no part in the logits.
void ManifestBuilder::leave_out_draft_layers() {
  if (manifest.layers < blocks_ && !checkpoint.is_folder &&
      !checkpoint.has_tensors_under("blk.0.")) {
    fail("{} holds only the layers for multi-token prediction; use the model's main file",
         checkpoint.path.string());
  }
  const auto leave_out_under = [&](const std::string& prefix) {
    for (auto next = checkpoint.tensors.lower_bound(prefix);
         next != checkpoint.tensors.end() && next->first.starts_with(prefix); ++next) {
      used_.insert(next->first);
    }
  };
  for (int block = manifest.layers + (includes_draft_head ? 1 : 0); block < blocks_; ++block)
    leave_out_under(fmt::format("blk.{}.", block));
  if (checkpoint.is_folder && !includes_draft_head) leave_out_under("mtp.");
}

std::string ManifestBuilder::full_name(std::string_view name) const {
  return layer < 0 ? std::string(name) : fmt::format("blk.{}.{}", layer, name);
}

ManifestBuilder::Location ManifestBuilder::locate(std::string_view name, int expert) const {
  if (!checkpoint.is_folder || (drafting() && !checkpoint.draft_file.empty()))
    return {full_name(name)};
  if (name == "output.weight") return {"lm_head.weight"};
  const std::string_view stem = name.substr(0, name.rfind('.'));
  const std::string_view suffix = name.substr(stem.size());
  Location first{full_name(name)};
  const std::string prefix = drafting() ? "mtp." : hf_prefix_;
  const int number = drafting() ? 0 : layer;
  bool matched = false;
  for (const HfName& entry : family_.hf_names.entries) {
    if (entry.gguf != name && entry.gguf != stem) continue;
    const std::string_view ending = entry.gguf == name ? "" : suffix;
    Location location{prefix + fmt::format(fmt::runtime(entry.hf), number, expert).append(ending),
                      ending == ".bias" ? Layout{} : entry.layout,
                      entry.hf.find("{1}") != std::string_view::npos};
    if (checkpoint.tensors.contains(location.name)) return location;
    if (!std::exchange(matched, true)) first = std::move(location);
  }
  return first;
}

bool ManifestBuilder::has(std::string_view name) const {
  return checkpoint.tensors.contains(locate(name).name);
}

const StoredTensor& ManifestBuilder::find(const std::string& name,
                                          std::string_view wanted_shape) const {
  const auto found = checkpoint.tensors.find(name);
  if (found == checkpoint.tensors.end())
    refuse(fmt::format("the tensor {} is missing, whose shape would be {}", name, wanted_shape));
  return found->second;
}

Tensor ManifestBuilder::take(const std::string& name, const Shape& shape, bool unpacks) {
  const StoredTensor& stored = find(name, to_string(shape));
  if (!stored.type) {
    std::vector<std::string> known;
    for (const DTypeInfo& type : all_dtypes()) known.emplace_back(type.name);
    fail("{}: the tensor {} has the type {}, which Hearth does not run; use a file made of {}",
         blamed_->string(), name, printable(stored.type_name), join(known, ", "));
  }
  if (squeezed(stored.shape) != squeezed(shape)) {
    refuse(fmt::format("the tensor {} has the shape {} where its settings need {}", name,
                       to_string(stored.shape), to_string(shape)));
  }
  if (stored.exponents && !unpacks) not_implemented(fmt::format("MXFP4 in the tensor {}", name));
  used_.insert(name);
  Tensor tensor{*stored.type, shape};
  const uint64_t matrix_bytes = stored.data.bytes().size() / shape.matrices;
  for (int64_t matrix = 0; matrix < shape.matrices; ++matrix)
    tensor.matrices.push_back(stored.data.slice(matrix * matrix_bytes, matrix_bytes));
  return tensor;
}

WeightId ManifestBuilder::add(WeightEntry entry) {
  if (drafting()) {
    entry.layer = manifest.layers - 1;
    entry.drafts = true;
  }
  manifest.weights.push_back(std::move(entry));
  return {static_cast<int>(manifest.weights.size()) - 1};
}

WeightId ManifestBuilder::add_stored(WeightEntry entry, const std::string& stored_name) {
  if (entry.role == Role::Vector) return add(std::move(entry));
  if (entry.stored.type == DType::F8_E4M3) {
    fail(
        "{}: the tensor {} has the type F8_E4M3, which Hearth runs only in a table of n-grams; use "
        "another quantization",
        blamed_->string(), stored_name);
  }
  // This is for rounding activations to four bits, which no device does.
  used_.insert(with_ending(stored_name, ".input_scale"));
  if (entry.role != Role::Experts) entry.scale = scale_of(stored_name);
  return add(std::move(entry));
}

std::optional<Tensor> ManifestBuilder::scale_of(std::string_view stored_name) {
  // A longer one is for an architecture to ask for, or else it is refused as unused.
  const auto found = checkpoint.tensors.find(with_ending(stored_name, ".scale"));
  if (found == checkpoint.tensors.end() || found->second.shape.count() != 1) return std::nullopt;
  return take(found->first, {1});
}

SlotId ManifestBuilder::add(StateSlot slot) {
  if (drafting()) {
    slot.layer = slot.last_reader = manifest.layers - 1;
    slot.drafts = true;
  }
  manifest.slots.push_back(slot);
  return {static_cast<int>(manifest.slots.size()) - 1};
}

Tensor ManifestBuilder::take_each_expert(std::string_view name, const Shape& shape) {
  Tensor stack{.shape = shape};
  for (int expert = 0; expert < shape.matrices; ++expert) {
    const Tensor one = take(locate(name, expert).name, {shape.columns, shape.rows});
    if (expert > 0 && one.type != stack.type)
      refuse(fmt::format("the experts of {} differ in type", full_name(name)));
    stack.type = one.type;
    stack.matrices.push_back(one.matrices[0]);
  }
  return stack;
}

WeightId ManifestBuilder::merged_half(std::string_view name, Role role, const Shape& shape) {
  for (const auto& [both, first, second] : merges) {
    if ((name != first && name != second) || has(name) || !has(both)) continue;
    const std::string stored_name = locate(both).name;
    const auto [taken, is_new] = merged_rows_.emplace(stored_name, shape.rows);
    // Until the other half is known, the tensor need only hold this one.
    const int64_t rows = is_new ? std::max(find(stored_name, "").shape.rows, shape.rows)
                                : taken->second + shape.rows;
    return part_of(both, {shape.columns, rows},
                   name == first ? 0 : static_cast<int>(rows - shape.rows), name, role,
                   static_cast<int>(shape.rows));
  }
  return {};
}

WeightId ManifestBuilder::weight(std::string_view name, Role role, const Shape& shape) {
  if (const WeightId half = merged_half(name, role, shape)) return half;
  const Location location = locate(name);
  WeightEntry entry{full_name(name), role, layer, shape, {}, location.layout};
  if (location.per_expert) {
    entry.stored = take_each_expert(name, shape);
    return add(std::move(entry));
  }
  entry.exponents =
      find(location.name, to_string(shape_in_folder(shape, role, entry.layout))).exponents;
  if (entry.exponents) entry.layout.transposed = false;
  entry.stored =
      take(location.name, shape_in_folder(shape, role, entry.layout), role == Role::Experts);
  entry.stored.shape = shape;
  return add_stored(std::move(entry), location.name);
}

std::vector<WeightId> ManifestBuilder::matrices(std::string_view name, const Shape& stack) {
  const std::string stored_name = locate(name).name;
  const Shape one{stack.columns, stack.rows}, tall{stack.columns, stack.rows * stack.matrices};
  const bool is_tall = find(stored_name, to_string(stack)).shape == tall;
  const Tensor all = take(stored_name, is_tall ? tall : stack);
  const uint64_t bytes = one.rows * all.row_bytes();
  std::vector<WeightId> ids;
  for (int64_t i = 0; i < stack.matrices; ++i) {
    const Region region = is_tall ? all.matrices[0].slice(i * bytes, bytes) : all.matrices[i];
    ids.push_back(add_stored({.name = full_name(name),
                              .role = Role::Matrix,
                              .layer = layer,
                              .shape = one,
                              .stored = Tensor::contiguous(all.type, one, region),
                              .gguf_shape = stack},
                             stored_name));
  }
  return ids;
}

WeightId ManifestBuilder::vector_of_streams(std::string_view name, bool gguf_has_rows) {
  const Shape flat{manifest.residual_width()}, as_rows{manifest.width, manifest.streams.count};
  const bool has_rows = gguf_has_rows || find(locate(name).name, to_string(flat)).shape == as_rows;
  const WeightId id = weight(name, Role::Vector, has_rows ? as_rows : flat);
  WeightEntry& entry = manifest.weights[id.index];
  entry.shape = entry.stored.shape = flat;
  if (gguf_has_rows) entry.gguf_shape = as_rows;
  return id;
}

WeightId ManifestBuilder::optional_vector(std::string_view name, int size) {
  if (layer < 0 || drafting()) return has(name) ? vector(name, size) : WeightId{};
  const auto [entry, is_new] = in_some_layer_.emplace(name, false);
  if (is_new) {
    const int current = layer;
    for (; layer < manifest.layers && !entry->second; ++layer) entry->second = has(name);
    layer = current;
  }
  return entry->second ? vector(name, size) : WeightId{};
}

WeightId ManifestBuilder::embedding() {
  constexpr std::string_view name = "token_embd.weight";
  const int64_t rows =
      find(locate(name).name, fmt::format("[{}, tokens]", manifest.width)).shape.rows;
  if (rows < 1 || rows > Vocabulary::max_size)
    refuse(fmt::format("its vocabulary has {} tokens", rows));
  manifest.vocabulary = static_cast<int>(rows);
  return weight(name, Role::Lookup, {manifest.width, rows});
}

WeightId ManifestBuilder::token_table(std::string_view name, int width) {
  Shape shape{width, manifest.vocabulary};
  shape.rows = std::max(shape.rows, find(locate(name).name, to_string(shape)).shape.rows);
  return part_of(name, shape, 0, name, Role::Lookup, manifest.vocabulary);
}

WeightId ManifestBuilder::part_of(std::string_view fused_name, const Shape& fused_shape, int first,
                                  std::string_view name, Role role, int rows) {
  Tensor tensor = take(locate(fused_name).name, fused_shape);
  tensor.shape.rows = rows;
  for (Region& matrix : tensor.matrices) {
    matrix = matrix.slice(first * tensor.row_bytes(), rows * tensor.row_bytes());
  }
  const Shape shape = tensor.shape;
  return add_stored({full_name(name), role, layer, shape, std::move(tensor)},
                    locate(fused_name).name);
}

WeightId ManifestBuilder::joined(std::string_view name, std::string_view first,
                                 std::string_view last, const Shape& shape) {
  if (!has(first)) return weight(name, Role::Matrix, shape);
  const Shape half{shape.columns / 2, shape.rows};
  const Tensor left = take(locate(first).name, half), right = take(locate(last).name, half);
  if (left.type != right.type)
    refuse(fmt::format("the two halves of {} differ in type", full_name(name)));
  return add({full_name(name), Role::Matrix, layer, shape, side_by_side(left, right)});
}

std::vector<Tensor> ManifestBuilder::table_parts(int width) {
  std::vector<Tensor> parts;
  const auto location = [&] {
    return checkpoint.is_folder
               ? locate(NgramTable::name, static_cast<int>(parts.size()))
               : Location{.name = NgramTable::name_of_part(parts.size()), .per_expert = true};
  };
  do {
    const std::string part = location().name;
    parts.push_back(take(part, {width, find(part, fmt::format("[{}, rows]", width)).shape.rows}));
  } while (location().per_expert && checkpoint.tensors.contains(location().name));
  return parts;
}

WeightId ManifestBuilder::derived(std::string name, const std::vector<float>& values) {
  const Shape shape{static_cast<int64_t>(values.size())};
  return add({std::move(name), Role::Derived, layer, shape,
              Tensor::from_floats(DType::F32, shape, values)});
}

SlotId ManifestBuilder::kv_slot(KvShape shape, int query_heads, int window) {
  const auto kind = window > 0 ? StateSlot::Kind::Ring : StateSlot::Kind::Paged;
  return add(StateSlot{kind, layer, shape, query_heads, window});
}

SlotId ManifestBuilder::share_slot(SlotId id, KvShape shape, int query_heads) {
  const StateSlot& slot = manifest.slots[id.index];
  if (slot.shape.heads != shape.heads || slot.shape.head_size != shape.head_size) {
    refuse(fmt::format("layer {} reads the keys and values of layer {}, which have another shape",
                       layer, slot.layer));
  }
  add_reader(id, query_heads);
  return id;
}

void ManifestBuilder::add_reader(SlotId id, int query_heads) {
  StateSlot& slot = manifest.slots[id.index];
  slot.query_heads += query_heads;
  slot.last_reader = layer;
}

SlotId ManifestBuilder::latent_slot(LatentShape shape, int window) {
  manifest.extras.insert(Extra::Latents);
  const SlotId id = kv_slot({}, 0, window);
  manifest.slots[id.index].latents = shape;
  return id;
}

SlotId ManifestBuilder::index_slot(SlotId cache, IndexShape shape, int query_heads, int most_seen) {
  manifest.slots[cache.index].most_seen = most_seen;
  return add(StateSlot{
      .kind = StateSlot::Kind::Paged, .layer = layer, .query_heads = query_heads, .index = shape});
}

SlotId ManifestBuilder::fixed_slot(DeltaShape cell) {
  return add(StateSlot{.kind = StateSlot::Kind::Fixed, .layer = layer, .cell = cell});
}

SlotId ManifestBuilder::fixed_slot(ConvolutionShape rows) {
  return add(StateSlot{.kind = StateSlot::Kind::Fixed, .layer = layer, .rows = rows});
}

void ManifestBuilder::keep_hidden_states() {
  const int width = manifest.residual_width();
  manifest.draft = {fixed_slot(ConvolutionShape{.width = width, .taps = 2}),
                    scratch("draft states", int64_t{2} * width)};
}

ScratchId ManifestBuilder::scratch(std::string_view name, int64_t items_per_row) {
  std::vector<ScratchEntry>& all = manifest.scratch;
  auto entry = std::ranges::find(all, name, &ScratchEntry::name);
  if (entry == all.end()) entry = all.insert(entry, {std::string(name), 0});
  entry->items_per_row = std::max(entry->items_per_row, items_per_row);
  return {static_cast<int>(entry - all.begin())};
}

ScratchId ManifestBuilder::lasting_scratch(std::string_view name, int64_t items_per_row) {
  const ScratchId id = scratch(name, items_per_row);
  manifest.scratch[id.index].lasts = true;
  return id;
}

void ManifestBuilder::check_all_used() const {
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (used_.contains(name)) continue;
    const bool apart =
        !checkpoint.draft_file.empty() && name.starts_with(fmt::format("blk.{}.", manifest.layers));
    fail(
        "{}: the tensor {} has no place in the {} architecture; download another conversion, or "
        "use another model",
        (apart ? checkpoint.draft_file : checkpoint.path).string(), printable(name), family_.name);
  }
}

}  // namespace hearth
