#include "models/draft_block.h"

#include <algorithm>

#include "base/error.h"
#include "hub/optional_parts.h"
#include "models/manifest.h"

namespace hearth {
namespace {

constexpr std::string_view draft_count_setting = "nextn_predict_layers";

int64_t blocks_of(const Checkpoint& checkpoint) {
  return checkpoint.metadata.integer(checkpoint.key("block_count"), 1, Manifest::max_layers);
}

size_t last_with_attention(const Checkpoint& checkpoint, int layers) {
  const std::string key = checkpoint.key("attention.recurrent_layers");
  const std::string period_key = checkpoint.key("full_attention_interval");
  const Metadata& metadata = checkpoint.metadata;
  if (!metadata.contains(key)) {
    const int64_t period = metadata.find_integer(period_key, 1, INT32_MAX).value_or(4);
    return std::max<int64_t>(layers / period * period - 1, 0);
  }
  const std::vector<int64_t>& recurrent = metadata.integers(key);
  size_t layer = std::min<size_t>(layers, recurrent.size());
  while (layer > 1 && recurrent[layer - 1] != 0) --layer;
  return std::max<size_t>(layer, 1) - 1;
}

}  // namespace

int layers_of(const Checkpoint& checkpoint) {
  const int64_t blocks = blocks_of(checkpoint);
  const auto drafts =
      checkpoint.metadata.find_integer(checkpoint.key(draft_count_setting), 0, blocks - 1);
  return static_cast<int>(blocks - drafts.value_or(0));
}

bool has_draft_head(const Checkpoint& checkpoint) {
  if (!hub::may_have_draft_head(checkpoint.architecture)) return false;
  if (checkpoint.is_folder) {
    return !checkpoint.draft_tensors.empty() ||
           checkpoint.metadata.contains(checkpoint.key(draft_count_setting));
  }
  const int layers = layers_of(checkpoint);
  return layers < blocks_of(checkpoint) && checkpoint.has_tensors_under("blk.0.") &&
         checkpoint.has_tensors_under(fmt::format("blk.{}.", layers));
}

void count_draft_blocks(const Checkpoint& checkpoint, int count, Metadata& metadata) {
  // `metadata` may be the checkpoint's own, so these are read first.
  const int layers = layers_of(checkpoint);
  const int64_t blocks = blocks_of(checkpoint);
  const size_t like = last_with_attention(checkpoint, layers);
  metadata.set_integer(checkpoint.key("block_count"), layers + count);
  metadata.erase(checkpoint.key(draft_count_setting));
  if (count > 0) metadata.set_integer(checkpoint.key(draft_count_setting), count);
  for (const std::string_view setting :
       {"attention.recurrent_layers", "attention.sliding_window_pattern", "attention.head_count",
        "attention.head_count_kv", "attention.compress_ratios", "feed_forward_length"}) {
    const std::string key = checkpoint.key(setting);
    const Metadata::Value* list = metadata.find(key);
    if (list == nullptr || !list->is_array) continue;
    std::vector<int64_t> items = metadata.integers(key);
    if (std::ssize(items) != blocks) continue;  // whoever reads it refuses it
    const int64_t added = setting == "attention.recurrent_layers" ? 0 : items[like];
    items.resize(layers + count, added);
    metadata.set(key, {list->type, true, std::move(items)});
  }
}

void set_draft_block(Checkpoint& checkpoint, TensorTable tensors) {
  const int64_t blocks = blocks_of(checkpoint);
  const auto erase_under = [&](const std::string& prefix) {
    std::erase_if(checkpoint.tensors,
                  [&](const auto& tensor) { return tensor.first.starts_with(prefix); });
  };
  for (int block = layers_of(checkpoint); block < blocks; ++block)
    erase_under(fmt::format("blk.{}.", block));
  if (checkpoint.is_folder) erase_under("mtp.");
  checkpoint.draft_tensors.clear();
  checkpoint.tensors.merge(tensors);
  count_draft_blocks(checkpoint, 1, checkpoint.metadata);
}

}  // namespace hearth
