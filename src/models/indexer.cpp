#include "models/indexer.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "models/hf_config.h"

namespace hearth {
namespace {

constexpr std::string_view block_setting = "attention.compress_ratios";

/// The first files with a draft head list 0 for it, or nothing, though it is as sparse as the rest.
/// And llama.cpp's converter lists 0 for every other layer of a folder that transformers has saved
/// again, such as a fine-tuned one.
int block_size(const ManifestBuilder& builder) {
  constexpr int published_size = 4;
  const std::string key = builder.checkpoint.key(block_setting);
  const std::vector<int64_t>& sizes = builder.checkpoint.metadata.integers(key);
  const auto first_given = std::ranges::find_if(sizes, [](int64_t size) { return size != 0; });
  if (first_given == sizes.end()) return published_size;
  int64_t size = 0;
  if (sizes.size() == 1 || builder.drafting() ||
      first_given - sizes.begin() >= builder.manifest.layers) {
    size = std::ranges::max(sizes);
  } else if (builder.layer < std::ssize(sizes)) {
    size = sizes[builder.layer];
  }
  if (size < 2 || size > IndexShape::max_block || !std::has_single_bit(static_cast<uint64_t>(size)))
    builder.not_implemented(fmt::format("{} = {} in layer {}", key, size, builder.layer));
  return static_cast<int>(size);
}

}  // namespace

Indexer::Indexer(ManifestBuilder& builder, SlotId cache, const Rope& rope)
    : rope_(rope),
      shape_{builder.size("attention.indexer.key_length", IndexShape::max_size),
             block_size(builder), rope.dimensions()} {
  const int width = builder.manifest.width, size = shape_.key_size;
  const int heads = builder.size("attention.indexer.head_count", IndexShape::max_heads);
  const int tokens = builder.size("attention.indexer.top_k", Selection::max_budget * shape_.block);
  if (tokens % shape_.block != 0 || shape_.angles > size)
    builder.refuse("its indexer's budget is no whole number of blocks, or its rope is too wide");
  query_width_ = heads * size;
  budget_ = tokens / shape_.block;

  const auto matrix = [&](std::string_view name, int first_in_fused, int rows) {
    constexpr std::string_view fused = "indexer.qk_proj.weight";
    if (!builder.has(fused)) return builder.weight(name, Role::Router, {width, rows});
    return builder.part_of(fused, {width, query_width_ + size}, first_in_fused, name, Role::Router,
                           rows);
  };
  query_ = matrix("indexer.q_proj.weight", 0, query_width_);
  key_ = matrix("indexer.k_proj.weight", query_width_, size);
  query_norm_ = NormLayer::rms(builder, "indexer.q_norm", size);
  key_norm_ = NormLayer::rms(builder, "indexer.k_norm", size);
  index_ = builder.index_slot(cache, shape_, heads, tokens + shape_.block - 1);
  inputs_ = builder.scratch("indexer's inputs", query_width_ + size);
  blocks_ = builder.scratch("selected blocks", budget_);
}

void Indexer::add_outputs(const Pass& pass, Project& project) const {
  project.outputs.push_back({pass[query_], queries(pass)});
  project.outputs.push_back({pass[key_], keys(pass)});
}

void Indexer::store(const Pass& pass) const {
  pass.run(StoreIndex{queries(pass), keys(pass), query_norm_.on(pass), key_norm_.on(pass),
                      rope_.angles(pass), pass.index(index_), pass.paged});
}

Selection Indexer::select(const Pass& pass) const {
  const Selection selection{shape_.block, budget_, pass.array<int32_t>(blocks_)};
  pass.run(SelectBlocks{queries(pass), pass.index(index_), pass.paged, selection});
  return selection;
}

void translate_indexer(const HfConfig& config, const std::vector<int64_t>& recurrent) {
  config.require_number("indexer_kv_heads", 1);
  config.copy_size("attention.indexer.head_count", "indexer_n_heads");
  config.copy_size("attention.indexer.key_length", "indexer_head_dim");
  config.copy_size("attention.indexer.top_k", "indexer_budget");
  std::vector<int64_t> sizes = recurrent;
  const int64_t block = config.json.integer("indexer_compress_ratio", 1, INT32_MAX);
  for (int64_t& size : sizes) size = size == 0 ? block : 0;
  config.set_array(block_setting, std::move(sizes));
}

}  // namespace hearth
