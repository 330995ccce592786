#include "models/ngram_embedding.h"

#include <algorithm>

#include "base/error.h"
#include "models/hf_config.h"
#include "models/ngram_input.h"

namespace hearth {
namespace {

/// Returns the width of a token's rows together.
int declare_table(ManifestBuilder& builder) {
  builder.require({"ple.eos_token_id"});
  NgramHash hash{.pad = builder.size_or_zero("ple.eos_token_id", INT32_MAX),
                 .pad_ends_text = true,
                 .image = builder.size_or_zero("ple.image_token_id", INT32_MAX)};
  if (hash.image == 0) hash.image = hash.pad;  // as llama.cpp reads the first files
  declare_ngrams(builder, std::move(hash));
  return builder.manifest.ngrams->width();
}

ConvolutionShape convolution_of(const ManifestBuilder& builder) {
  const int dilation = builder.size("ple.ngram_size", NgramHash::max_length);
  return {builder.manifest.residual_width(),
          builder.size("ple.conv_kernel", ConvolutionShape::max_history / dilation + 1), dilation};
}

void translate_list(Checkpoint& folder, std::string_view tensor, std::string_view setting) {
  const std::string ending = fmt::format(".ple.ple_embedding.{}", tensor);
  const auto found = std::ranges::find_if(
      folder.tensors, [&](const auto& entry) { return entry.first.ends_with(ending); });
  constexpr int64_t most = int64_t{NgramHash::max_length} * NgramHash::max_heads;
  if (found == folder.tensors.end() ||
      !folder.move_into_settings(found->first, setting, Metadata::Type::U64, most)) {
    fail("{} lacks the n-grams' {}, a short list of I64; download it again", folder.path.string(),
         tensor);
  }
}

}  // namespace

bool NgramEmbedding::is_in_layer(const ManifestBuilder& builder) {
  if (!builder.has_setting("ple.layers")) return false;
  const std::vector<int64_t>& layers = builder.list("ple.layers", 0);
  if (layers.empty()) return false;
  if (layers.size() > 1) builder.not_implemented("n-grams in several layers");
  if (layers[0] < 0 || layers[0] >= builder.manifest.layers)
    builder.refuse(fmt::format("its n-grams go to layer {}, which it does not have", layers[0]));
  return layers[0] == builder.layer;
}

NgramEmbedding::NgramEmbedding(ManifestBuilder& builder)
    : input_width_(declare_table(builder)),
      convolution_(convolution_of(builder)),
      key_(builder, "ple_key", input_width_, convolution_.width),
      value_(builder, "ple_value", input_width_, builder.manifest.width),
      key_norm_(NormLayer::of_streams(builder, "ple_norm_key")),
      stream_norm_(NormLayer::of_streams(builder, "ple_norm_query")),
      added_norm_(NormLayer::of_streams(builder, "ple_norm_conv")),
      filter_(builder.weight("ple_conv1d.weight", Role::Vector,
                             {convolution_.taps, convolution_.width})),
      cells_(builder.fixed_slot(convolution_)),
      work_(builder.scratch("wide", int64_t{2} * convolution_.width + builder.manifest.width)) {}

void NgramEmbedding::operator()(const Pass& pass) const {
  const int all = pass.x.width, one = pass.manifest.width;
  const Rows work = pass.rows_of(work_, 2 * all + one);
  const Rows keys = work.columns(0, all), added = work.columns(all, all);
  const Rows value = work.columns(2 * all, one);
  const Rows& normed = keys;

  pass.run(Project{.in = pass.rows_of(pass.manifest.ngrams->rows, input_width_),
                   .outputs = {key_.into(pass, keys), value_.into(pass, value)}});
  pass.run(GateIntoStreams{value, keys, key_norm_.on(pass), stream_norm_.on(pass), pass.x, added});
  pass.run(Normalize{.in = added,
                     .norm = added_norm_.on(pass),
                     .out = normed,
                     .parts = pass.manifest.streams.count});
  pass.run(
      Convolve{convolution_, normed, pass[filter_], pass.cells(cells_), pass.cell_uses, pass.x});
}

void translate_ngram_embedding(const HfConfig& config) {
  const Metadata& json = config.json;
  if (!json.contains("ple_layer_ids") || json.integers("ple_layer_ids").empty()) return;
  if (json.integers("ple_layer_ids").size() > 1) config.refuse("several ple_layer_ids");
  config.set_array("ple.layers", {json.integer("ple_layer_ids", 1, Manifest::max_layers) - 1});
  const int64_t heads = (config.copy_size("ple.ngram_size", "ngram_size", 3) - 1) *
                        config.copy_size("ple.heads_per_ngram", "heads_per_ngram", 8);
  const int64_t width =
      json.integer(json.contains("ple_embed_dim") ? "ple_embed_dim" : "hidden_size", 1, INT32_MAX);
  if (heads == 0 || width % heads != 0)
    config.refuse(fmt::format("{} heads of n-grams in a width of {}", heads, width));
  config.set_size("embedding_length_per_layer_input", width / heads);
  config.copy_size("ple.conv_kernel", "ple_conv_kernel_size", 4);
  const std::vector<int64_t>& ends = json.integers("eos_token_id");
  if (ends.empty()) config.refuse("n-grams without an eos_token_id");
  config.set_size("ple.eos_token_id", ends[0]);
  config.copy_size("ple.image_token_id", "image_token_id", 248056);
  translate_list(config.checkpoint, "layer_multipliers", "ple.layer_multipliers");
  translate_list(config.checkpoint, "ngram_heads_offsets", "ple.head_offsets");
  translate_list(config.checkpoint, "ngram_heads_vocab_sizes", "ple.head_vocab_sizes");
}

}  // namespace hearth
