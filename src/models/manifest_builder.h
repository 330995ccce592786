#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "models/manifest.h"
#include "models/settings.h"

namespace hearth {

struct Family;

/// What an architecture's constructor declares its needs to. Each tensor is found in the checkpoint
/// and checked at once, so a wrong file fails before anything is loaded.
///
/// Names are GGUF's, without "blk.N.", which follows from the current layer.
class ManifestBuilder : public Settings {
 public:
  /// Reads the sizes that every architecture has.
  ManifestBuilder(const Checkpoint& checkpoint, const Family& family, Manifest& manifest,
                  bool with_draft_head = false);

  Manifest& manifest;
  const bool includes_draft_head;

  /// The results of calling `make` with each layer as the current one.
  template <class Make>
  auto each_layer(const Make& make) {
    std::vector<decltype(make())> layers;
    for (layer = 0; layer < manifest.layers; ++layer) layers.push_back(make());
    layer = -1;
    return layers;
  }

  /// The result of calling `make` with the draft head's block as the current layer.
  template <class Make>
  auto in_draft_block(const Make& make) {
    layer = manifest.layers;
    if (!checkpoint.draft_file.empty()) blamed_ = &checkpoint.draft_file;
    auto made = make();
    layer = -1;
    blamed_ = &checkpoint.path;
    return made;
  }
  bool drafting() const { return layer == manifest.layers; }

  bool has(std::string_view name) const;
  void require_tensor(std::string_view name, const Shape& shape) const {
    find(locate(name).name, to_string(shape));
  }
  WeightId weight(std::string_view name, Role role, const Shape& shape);
  WeightId matrix(std::string_view name, int columns, int rows) {
    return weight(name, Role::Matrix, {columns, rows});
  }
  WeightId vector(std::string_view name, int size) { return weight(name, Role::Vector, {size}); }
  /// Each matrix of a stack, which a file may store as one tall matrix.
  std::vector<WeightId> matrices(std::string_view name, const Shape& stack);
  /// A vector with a part for each residual stream, which a file may store as rows. If every
  /// `gguf_has_rows`, so has a conversion.
  WeightId vector_of_streams(std::string_view name, bool gguf_has_rows = false);
  /// A vector that either all layers have or none.
  WeightId optional_vector(std::string_view name, int size);
  /// The token embedding, whose rows give the size of the vocabulary.
  WeightId embedding();
  /// Another table with a row for each token. Rows past the vocabulary are left out.
  WeightId token_table(std::string_view name, int width);
  /// Rows `first` onward of each matrix of a tensor that fuses several, listed under `name`.
  WeightId part_of(std::string_view fused_name, const Shape& fused_shape, int first,
                   std::string_view name, Role role, int rows);
  /// A matrix that a folder has as two of one type, for the first and the last half of its input.
  /// Those are copied at once.
  WeightId joined(std::string_view name, std::string_view first, std::string_view last,
                  const Shape& shape);
  /// The table of n-grams, which has any length and is no weight. It may be in numbered parts.
  std::vector<Tensor> table_parts(int width);
  /// The one number that multiplies a matrix, if the files keep one beside it.
  std::optional<Tensor> scale_of(std::string_view stored_name);
  WeightId derived(std::string name, const std::vector<float>& values);
  void reorder(WeightId id, const Reordering& order) {
    manifest.weights[id.index].gguf_order = order;
  }
  /// Lets a file hold a tensor that the maths never reads.
  void leave_out(std::string_view name) { used_.insert(locate(name).name); }

  /// A ring if it has a window, and paged if that is 0.
  SlotId kv_slot(KvShape shape, int query_heads, int window);
  /// Adds the current layer to the readers of an earlier one's slot.
  SlotId share_slot(SlotId id, KvShape shape, int query_heads);
  /// Makes a K/V slot sparse, and returns the slot of its index.
  SlotId index_slot(SlotId cache, IndexShape shape, int query_heads, int most_seen);
  /// A ring or paged, in the same way. It has no readers yet.
  SlotId latent_slot(LatentShape shape, int window);
  /// Says that so many heads of the current layer read a slot.
  void add_reader(SlotId id, int query_heads);
  SlotId fixed_slot(DeltaShape cell);
  SlotId fixed_slot(ConvolutionShape rows);
  /// Declares where the engine keeps the residual's worth of hidden states for a draft head.
  void keep_hidden_states();
  /// Calls with one name share their memory.
  ScratchId scratch(std::string_view name, int64_t items_per_row);
  /// Scratch that is filled for later layers to read, and therefore follows them between devices.
  ScratchId lasting_scratch(std::string_view name, int64_t items_per_row);

  /// Refuses a tensor that nothing asked for, since leaving it out would change the answers.
  void check_all_used() const;

 private:
  struct Location {
    std::string name;  // in the files
    Layout layout;
    bool per_expert = false;  // `name` is that of one expert's matrix
  };

  void leave_out_draft_layers();
  /// Absent unless the file has this matrix only in one tensor with another of the same input.
  WeightId merged_half(std::string_view name, Role role, const Shape& shape);
  std::string full_name(std::string_view name) const;
  Location locate(std::string_view name, int expert = 0) const;
  const StoredTensor& find(const std::string& name, std::string_view wanted_shape) const;
  /// Only a caller that can unpack MXFP4's separate exponents may be given a tensor that has them.
  Tensor take(const std::string& name, const Shape& shape, bool unpacks = false);
  Tensor take_each_expert(std::string_view name, const Shape& shape);
  /// Also takes the tensors that go with a matrix, whose name in the files is `stored_name`.
  WeightId add_stored(WeightEntry entry, const std::string& stored_name);
  WeightId add(WeightEntry entry);
  SlotId add(StateSlot slot);

  const Family& family_;
  std::string hf_prefix_;
  std::set<std::string> used_;
  std::map<std::string, int64_t> merged_rows_;  // of each such tensor, those taken so far
  std::map<std::string, bool, std::less<>> in_some_layer_;  // for optional_vector
};

}  // namespace hearth
