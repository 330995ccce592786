#include "models/engram.h"

#include <algorithm>

#include "base/error.h"
#include "models/ngram_input.h"

namespace hearth {
namespace {

constexpr std::string_view layers_setting = "ple.layers";

/// Tokens that differ only in case, accents or spaces share their n-grams.
NgramHash hash_of_mapped_tokens(const ManifestBuilder& builder) {
  const std::vector<int64_t>& map = builder.list("engram.token_map", builder.manifest.vocabulary);
  if (!std::ranges::all_of(map, [](int64_t token) { return token >= 0 && token <= INT32_MAX; }))
    builder.refuse("its engram.token_map has an item that is no token");
  builder.require({"engram.pad_token_id"});
  const int pad = builder.size_or_zero("engram.pad_token_id", builder.manifest.vocabulary - 1);
  return {.token_map = {map.begin(), map.end()}, .pad = pad, .image = pad};
}

ItemRange declare_rows(ManifestBuilder& builder) {
  const std::vector<int64_t>& layers = builder.list(layers_setting, 1);
  if (std::ranges::adjacent_find(layers, std::greater_equal()) != layers.end())
    builder.refuse("its Engram layers are out of order");
  const auto count = static_cast<int>(layers.size());
  if (!builder.manifest.ngrams) declare_ngrams(builder, hash_of_mapped_tokens(builder), count);
  const int width = builder.manifest.ngrams->width() / count;
  return {static_cast<int>(std::ranges::find(layers, builder.layer) - layers.begin()) * width,
          width};
}

}  // namespace

bool Engram::is_in_layer(const ManifestBuilder& builder) {
  return builder.has_setting(layers_setting) && builder.lists_layer(layers_setting, builder.layer);
}

Engram::Engram(ManifestBuilder& builder, const NormLayer& plain_norm)
    : columns_(declare_rows(builder)), stream_norm_(plain_norm) {
  const Manifest& manifest = builder.manifest;
  const int all = manifest.residual_width();
  keys_and_value_ = builder.matrix("engram_kv.weight", columns_.count, all + manifest.width);
  key_norm_ = {builder, builder.vector_of_streams("engram_gate.weight", /*gguf_has_rows=*/true)};
  work_ = builder.scratch("wide", int64_t{2} * all + manifest.width);
}

void Engram::operator()(const Pass& pass) const {
  const int all = pass.x.width, one = pass.manifest.width;
  const NgramInput& input = *pass.manifest.ngrams;
  const Rows work = pass.rows_of(work_, 2 * all + one);
  pass.run(
      Project{.in = pass.rows_of(input.rows, input.width()).columns(columns_.first, columns_.count),
              .outputs = {{pass[keys_and_value_], work.columns(0, all + one)}}});
  pass.run(GateIntoStreams{.value = work.columns(all, one),
                           .keys = work.columns(0, all),
                           .key_norm = key_norm_.on(pass),
                           .stream_norm = stream_norm_.on(pass),
                           .streams = pass.x,
                           .added = work.columns(all + one, all)});
}

}  // namespace hearth
