#include "models/deepseek_layouts.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "base/strings.h"
#include "formats/codec.h"
#include "formats/gguf.h"
#include "models/ngram_table.h"
#include "models/settings.h"

namespace hearth {
namespace {

struct Renaming {
  std::string_view today;
  std::vector<std::string_view> earlier;
};

std::vector<Renaming> renamed_settings() {
  return {
      {"attention.kv_source_layers", {"kv_source_layer_ids", "attention.kv_source_layer_ids"}},
      {"attention.indexer.source_layers",
       {"index_source_layer_ids", "attention.index_source_layer_ids"}},
      {"attention.indexer.candidate_source_layer", {"attention.candidate_source_layer_id"}},
      {"attention.indexer.candidate_top_k_blocks", {"attention.candidate_topk_blocks"}},
      {"attention.indexer.candidate_block_size", {"attention.candidate_block_size"}},
      {"ple.layers", {"engram.layer_ids", "engram.layers"}},
      {"ple.ngram_size", {"engram.max_ngram_size", "engram_max_ngram_size"}},
      {"ple.heads_per_ngram", {"engram.head_count", "engram.n_heads", "engram_n_heads"}},
      {"embedding_length_per_layer_input",
       {"engram.key_length", "engram.head_dim", "engram_head_dim"}},
      {"ple.layer_multipliers", {"engram.multipliers"}},
      {"ple.head_vocab_sizes", {"engram.primes"}},
      {"ple.head_offsets", {"engram.offsets"}},
      {"engram.pad_token_id", {"engram.pad_id", "engram_pad_token_id"}},
  };
}

constexpr std::pair<std::string_view, std::string_view> renamed_tensors[] = {
    {"engram_embed", "engram_embd"},
    {"engram_wkv", "engram_kv"},
    {"indexer_compressor_kv", "indexer.attn_k"},
    {"indexer_compressor_norm", "indexer.k_norm"},
};

constexpr std::tuple<std::string_view, std::string_view, Metadata::Type> lists_in_tensors[] = {
    {"engram_multipliers.weight", "ple.layer_multipliers", Metadata::Type::U64},
    {"engram_primes.weight", "ple.head_vocab_sizes", Metadata::Type::U64},
    {"engram_offsets.weight", "ple.head_offsets", Metadata::Type::U64},
    {"engram_token_map.weight", "engram.token_map", Metadata::Type::I32},
};

std::string weight_in(int64_t layer, std::string_view name) {
  return fmt::format("blk.{}.{}.weight", layer, name);
}

class LayoutUpdate {
 public:
  explicit LayoutUpdate(Checkpoint& checkpoint)
      : checkpoint_(checkpoint),
        metadata_(checkpoint.metadata),
        tensors_(checkpoint.tensors),
        settings_(checkpoint),
        layers_(settings_.size("block_count", INT32_MAX)) {}

  void run() {
    rename_settings();
    // The draft model is another file, so a count of its layers would take away this one's last.
    if (layers_with("nextn.eh_proj").empty())
      metadata_.erase(checkpoint_.key("nextn_predict_layers"));
    move_lists_into_settings();
    add_engram_file();
    for (int layer = 0; layer < layers_; ++layer) {
      for (const auto& [earlier, today] : renamed_tensors)
        rename(weight_in(layer, earlier), weight_in(layer, today));
      fold_engram_gate(layer);
    }
    join_tables();
    if (!settings_.has_setting("attention.kv_source_layers")) infer_sources();
  }

 private:
  void set_list(std::string_view setting, std::vector<int64_t> items, Metadata::Type type) {
    metadata_.set(checkpoint_.key(setting), {type, true, std::move(items)});
  }

  void rename_settings() {
    for (const auto& [today, all_earlier] : renamed_settings()) {
      for (const std::string_view earlier : all_earlier) {
        const Metadata::Value* value = metadata_.find(checkpoint_.key(earlier));
        if (value == nullptr || settings_.has_setting(today)) continue;
        metadata_.set(checkpoint_.key(today), *value);
        metadata_.erase(checkpoint_.key(earlier));
      }
    }
    // llama.cpp takes this in no other type, should the model be converted.
    const std::string source = checkpoint_.key("attention.indexer.candidate_source_layer");
    if (const auto layer = metadata_.find_integer(source, -1, INT32_MAX))
      metadata_.set_integer(source, *layer, Metadata::Type::I32);
  }

  /// If the new name is taken, the old one stays, to be refused as unused.
  void rename(const std::string& earlier, const std::string& today) {
    const auto found = tensors_.find(earlier);
    if (found != tensors_.end() && tensors_.emplace(today, found->second).second)
      tensors_.erase(found);
  }

  void move_lists_into_settings() {
    for (const auto& [tensor, setting, type] : lists_in_tensors) {
      if (tensors_.contains(tensor) &&
          !checkpoint_.move_into_settings(tensor, setting, type, Vocabulary::max_size))
        settings_.refuse(fmt::format("the tensor {} is no list of integers", tensor));
    }
  }

  /// Several quantizations may share one file of tables, which lies beside them.
  void add_engram_file() {
    const std::string key = checkpoint_.key("engram.file");
    const std::optional<std::string> name = metadata_.find_string(key);
    if (!name) return;
    metadata_.erase(key);  // a conversion of this model holds its table itself
    if (tensors_.contains(NgramTable::name)) return;
    const std::filesystem::path path =
        checkpoint_.path.parent_path() / std::filesystem::path(*name).filename();
    if (std::error_code error; !std::filesystem::is_regular_file(path, error)) {
      fail("{} keeps its Engram table in {}; download that file into the same folder",
           checkpoint_.path.string(), printable(path.filename().string(), 200));
    }
    Gguf file = read_gguf_alone(path);
    if (file.tensors.contains(NgramTable::name)) {
      fail(
          "{} is the last part of a set of six, and {} needs the earlier file of that name; "
          "download the other five parts instead",
          path.string(), checkpoint_.path.filename().string());
    }
    const std::string source_key = checkpoint_.key("engram.source");
    const auto source = metadata_.find_string(source_key);
    if (const auto other = file.metadata.find_string(source_key);
        source && other && other != source)
      settings_.refuse(fmt::format("{} was made for another model", printable(*name, 200)));
    tensors_.merge(file.tensors);
  }

  /// The two are only ever used as their product.
  void fold_engram_gate(int layer) {
    const auto q = tensors_.find(weight_in(layer, "engram_q"));
    const auto k = tensors_.find(weight_in(layer, "engram_k"));
    if (q == tensors_.end() || k == tensors_.end()) return;
    constexpr int64_t most_items = 1 << 20;
    const Shape shape = q->second.shape;
    if (k->second.shape != shape || shape.count() > most_items)
      settings_.refuse(fmt::format("{} and {} do not fit together", q->first, k->first));
    std::vector<float> product(shape.count(), 1), factor(shape.count());
    for (const auto& entry : {q, k}) {
      const StoredTensor& tensor = entry->second;
      if (!tensor.type)
        settings_.not_implemented(fmt::format("{} as {}", entry->first, tensor.type_name));
      decode(*tensor.type, tensor.data.bytes(), factor);
      std::ranges::transform(product, factor, product.begin(), std::multiplies());
      tensors_.erase(entry);
    }
    const std::span<const std::byte> bytes = std::as_bytes(std::span(product));
    tensors_.emplace(
        weight_in(layer, "engram_gate"),
        StoredTensor{DType::F32, "F32", shape, Region(std::vector(bytes.begin(), bytes.end()))});
  }

  /// Each layer's own table becomes a part of one, and its offsets no longer start again at 0.
  void join_tables() {
    if (!settings_.has_setting("ple.layers") || tensors_.contains(NgramTable::name)) return;
    const std::vector<int64_t> layers = settings_.list("ple.layers", 0);
    if (layers.empty() || !tensors_.contains(weight_in(layers[0], "engram_embd"))) return;
    std::vector<int64_t> offsets = settings_.list("ple.head_offsets", layers.size());
    const std::vector<int64_t>& counts = settings_.list("ple.head_vocab_sizes", offsets.size());
    const size_t heads = offsets.size() / layers.size();
    int64_t start = 0;
    for (size_t part = 0; part < layers.size(); ++part) {
      const std::string name = weight_in(layers[part], "engram_embd");
      const auto table = tensors_.find(name);
      if (table == tensors_.end()) settings_.refuse(fmt::format("the tensor {} is missing", name));
      const int64_t rows = table->second.shape.rows;
      for (size_t head = part * heads; head < (part + 1) * heads; ++head) {
        if (offsets[head] < 0 || counts[head] > rows - offsets[head] || offsets[head] > rows)
          settings_.refuse(fmt::format("head {} of its n-grams lies outside {}", head, name));
        offsets[head] += start;
      }
      start += rows;
      rename(name, NgramTable::name_of_part(part));
    }
    set_list("ple.head_offsets", std::move(offsets), Metadata::Type::U64);
  }

  std::vector<int64_t> layers_with(std::string_view name) const {
    std::vector<int64_t> layers;
    for (int layer = 0; layer < layers_; ++layer) {
      if (tensors_.contains(weight_in(layer, name))) layers.push_back(layer);
    }
    return layers;
  }

  /// The first files say neither. The source layers show in the tensors. The candidates do not, but
  /// those files were all made from one model, whose configuration has them.
  void infer_sources() {
    using enum Metadata::Type;
    const std::vector<int64_t> choosers = layers_with("indexer.attn_q_b");
    if (settings_.has_setting("attention.indexer.source_layers") ||
        choosers != std::vector<int64_t>{2, 8, 14, 20, 24, 28, 32, 36})
      return;
    set_list("attention.kv_source_layers", layers_with("attn_compressor_kv"), U32);
    set_list("attention.indexer.source_layers", choosers, U32);
    if (settings_.has_setting("attention.indexer.candidate_source_layer")) return;
    metadata_.set_integer(checkpoint_.key("attention.indexer.candidate_source_layer"), 20, I32);
    metadata_.set_integer(checkpoint_.key("attention.indexer.candidate_top_k_blocks"), 2048);
    metadata_.set_integer(checkpoint_.key("attention.indexer.candidate_block_size"), 8);
  }

  Checkpoint& checkpoint_;
  Metadata& metadata_;
  TensorTable& tensors_;
  Settings settings_;
  int layers_;
};

}  // namespace

void update_deepseek41_layout(Checkpoint& checkpoint) {
  const Metadata& metadata = checkpoint.metadata;
  if (metadata.contains(checkpoint.key("engram.encoding")) ||
      metadata.contains(checkpoint.key("hidden_size"))) {
    fail(
        "{} is the ds4 engine's own form of deepseek41, which Hearth does not read; use a GGUF "
        "made for llama.cpp, such as ggml-org's or Unsloth's on huggingface.co",
        checkpoint.path.string());
  }
  LayoutUpdate(checkpoint).run();
}

}  // namespace hearth
