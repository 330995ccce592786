#include "formats/codec.h"
#include "models/deepseek_layouts.h"
#include "support/loaded_model.h"

// What is particular to DeepSeek-V4.1: its long text, its settings and the layouts of its files.

namespace hearth::test {
namespace {

using Integers = std::vector<int64_t>;

class DeepSeek : public testing::Test {
 protected:
  Checkpoint gguf() const { return Checkpoint::open(file); }

  double error_of(Checkpoint checkpoint) const {
    LoadedModel loaded{Model(std::move(checkpoint))};
    return tiny.error_of(loaded.logits_of(tiny.tokens()), loaded.vocabulary());
  }

  /// As the earlier converters had it: a table for each layer, and the gate in two factors.
  Checkpoint with_tables_apart(const std::string& table_name) const {
    Checkpoint old = gguf();
    const StoredTensor table = old.tensors.extract("per_layer_token_embd.weight").mapped();
    Integers offsets = old.metadata.integers(old.key("ple.head_offsets"));
    const int64_t cut = offsets[6], row_bytes = sizeof(float) * table.shape.columns;
    for (int64_t& offset : offsets) offset -= offset >= cut ? cut : 0;
    old.metadata.set(old.key("ple.head_offsets"), {Metadata::Type::U64, true, offsets});
    for (const auto& [block, first, rows] :
         {std::tuple<std::string, int64_t, int64_t>{"blk.1.", 0, cut},
          {"blk.3.", cut, table.shape.rows - cut}}) {
      old.tensors.emplace(block + table_name + ".weight",
                          StoredTensor{DType::F32, "F32", Shape{table.shape.columns, rows},
                                       table.data.slice(first * row_bytes, rows * row_bytes)});
      rename_tensor(old, block + "engram_kv", block + "engram_wkv");
      const StoredTensor gate = old.tensors.extract(block + "engram_gate.weight").mapped();
      std::vector<float> q(gate.shape.count()), k(q.size());
      decode(DType::F32, gate.data.bytes(), q);
      for (size_t i = 0; i < q.size(); ++i) q[i] /= k[i] = i % 3 == 0 ? -2 : 0.25F;
      old.tensors.emplace(block + "engram_q.weight", stored(DType::F32, gate.shape, q));
      old.tensors.emplace(block + "engram_k.weight", stored(DType::BF16, gate.shape, k));
    }
    return old;
  }

  static StoredTensor stored(DType type, const Shape& shape, std::span<const float> values) {
    return {type, std::string(info(type).name), shape,
            Tensor::from_floats(type, shape, values).matrices[0]};
  }

  static void rename_tensor(Checkpoint& checkpoint, const std::string& from,
                            const std::string& to) {
    auto node = checkpoint.tensors.extract(from + ".weight");
    node.key() = to + ".weight";
    checkpoint.tensors.insert(std::move(node));
  }

  static void rename_keys(Checkpoint& checkpoint,
                          const std::vector<std::pair<const char*, const char*>>& names) {
    for (const auto& [from, to] : names) {
      checkpoint.metadata.set(checkpoint.key(to), *checkpoint.metadata.find(checkpoint.key(from)));
      checkpoint.metadata.erase(checkpoint.key(from));
    }
  }

  template <class Integer>
  static void move_into_tensor(Checkpoint& checkpoint, const char* setting, const char* name) {
    const Integers& wide = checkpoint.metadata.integers(checkpoint.key(setting));
    const std::vector<Integer> items(wide.begin(), wide.end());
    const auto bytes = std::as_bytes(std::span(items));
    checkpoint.tensors.emplace(
        name,
        StoredTensor{std::nullopt, fmt::format("I{}", 8 * sizeof(Integer)),
                     Shape{std::ssize(items)}, Region(std::vector(bytes.begin(), bytes.end()))});
    checkpoint.metadata.erase(checkpoint.key(setting));
  }

  static Checkpoint updated(Checkpoint checkpoint) {
    update_deepseek41_layout(checkpoint);
    return checkpoint;
  }

  const TempDir dir;
  TinyModel tiny{"deepseek41"};
  const fs::path file = tiny.write(dir.path() / "model");
};

TEST_F(DeepSeek, MatchesLlamaCppOverSeveralPages) {
  if (!runs_on_tested_device(tiny.name)) GTEST_SKIP() << tested_device << " lacks its operations";
  LoadedModel loaded(file, {tested_device, Precision::Full, 2}, {.context = 256, .step_rows = 160});
  for (const size_t chunk : {160, 1, 3, 65}) {
    EXPECT_LT(tiny.error_of(loaded.logits_of(tiny.tokens(), chunk), loaded.vocabulary()), 1e-4)
        << chunk << " tokens at a time";
  }
}

TEST_F(DeepSeek, DependsOnEachOfItsSettings) {
  for (const auto& [key, json] : std::vector<std::pair<const char*, const char*>>{
           {"attention.sliding_window", "25"},
           {"attention.indexer.top_k", "13"},
           {"attention.indexer.candidate_source_layer", "null"},
           {"attention.indexer.candidate_source_layer", "5"},
           {"attention.indexer.candidate_top_k_blocks", "5"},
           {"attention.indexer.candidate_block_size", "4"},
           {"attention.compress_rope_freq_base", "300"},
           {"rope.freq_base", "1000"},
           {"rope.scaling.factor", "2"},
           {"hyper_connection.sinkhorn_iterations", "4"},
           {"hyper_connection.epsilon", "0.02"},
           {"expert_weights_scale", "1"},
           {"engram.pad_token_id", "3"},
       }) {
    EXPECT_GT(
        error_of(Checkpoint::open(TinyModel(tiny).set(key, json).write(dir.path() / "other"))),
        1e-2)
        << key;
  }
}

TEST_F(DeepSeek, RefusesSettingsThatDoNotFitOrAreNotImplemented) {
  for (const auto& [key, json, complaint] : std::vector<std::array<const char*, 3>>{
           {"swiglu_clamp_exp", "[10, 10, 10, 10, 10, 10, 10, 7]", "swiglu_clamp_exp = 7"},
           {"expert_gating_func", "2", "expert_gating_func = 2"},
           {"hash_layer_count", "3", "hash_layer_count = 3"},
           {"attention.compress_ratios", "[0, 4, 4, 4, 1, 1, 1, 1]", "= 4 in layer 1"},
           {"attention.compress_ratios", "[0, 2, 2]", "lists 3 items of 8"},
           {"attention.compress_ratios", "[2, 2, 2, 2, 1, 1, 1, 1]",
            "layer 0 has a compress ratio"},
           {"attention.compress_ratios", "[0, 2, 1, 2, 1, 1, 1, 1]",
            "layer 2 has a compress ratio"},
           {"attention.compress_ratios", "[0, 2, 2, 0, 1, 1, 1, 1]",
            "layer 3 has a compress ratio"},
           {"attention.indexer.source_layers", "[1, 4, 5, 7]", "layer 3 has a compress ratio"},
           {"attention.kv_source_layers", "[1, 3, 8]", "lists layer 8"},
           {"attention.kv_source_layers", "null", "lacks the key"},
           {"attention.indexer.candidate_source_layer", "3", "the candidates of layer 3"},
           {"attention.indexer.candidate_top_k_blocks", "2", "fewer candidates"},
           {"attention.output_group_count", "4", "cannot form 4 equal groups"},
           {"ple.layers", "[3, 1]", "out of order"},
           {"engram.token_map", "[0, 1]", "lists 2 items of 484"},
           {"engram.pad_token_id", "484", "engram.pad_token_id"},
       }) {
    const fs::path other = TinyModel(tiny).set(key, json).write(dir.path() / "other");
    EXPECT_ERROR(Model(Checkpoint::open(other)), complaint) << key << " = " << json;
  }
  EXPECT_ERROR(LoadedModel(file, full_on_cpu, {.kv_format = KvFormat::Int8}), "leave out --kv q8");
}

TEST_F(DeepSeek, KeepsTheLayersThatShareLatentsOnOneDevice) {
  EXPECT_THAT(Model(gguf()).manifest.boundaries(), testing::ElementsAre(1, 3, 4));
}

TEST_F(DeepSeek, OpensAFirstPartThatHoldsOnlyMetadata) {
  const std::vector<fs::path> parts = split_gguf(file, 3, /*first_is_empty=*/true);
  EXPECT_LT(fs::file_size(parts[0]), 50'000);
  for (const fs::path& part : parts) EXPECT_LT(error_of(Checkpoint::open(part)), 1e-4);
}

TEST_F(DeepSeek, OpensTheLayoutWithATableForEachLayer) {
  Checkpoint old = with_tables_apart("engram_embed");
  rename_keys(old, {{"attention.kv_source_layers", "attention.kv_source_layer_ids"},
                    {"attention.indexer.source_layers", "attention.index_source_layer_ids"},
                    {"ple.layers", "engram.layer_ids"},
                    {"ple.ngram_size", "engram.max_ngram_size"},
                    {"ple.heads_per_ngram", "engram.n_heads"},
                    {"embedding_length_per_layer_input", "engram.head_dim"},
                    {"ple.layer_multipliers", "engram.multipliers"},
                    {"ple.head_vocab_sizes", "engram.primes"},
                    {"ple.head_offsets", "engram.offsets"},
                    {"engram.pad_token_id", "engram.pad_id"}});
  rename_tensor(old, "blk.3.indexer.attn_k", "blk.3.indexer_compressor_kv");
  rename_tensor(old, "blk.3.indexer.k_norm", "blk.3.indexer_compressor_norm");
  const fs::path path = dir.path() / "old.gguf";
  write_gguf(path, old.metadata, old.tensors);
  EXPECT_LT(error_of(Checkpoint::open(path)), 1e-4);
  EXPECT_LT(error_of(Checkpoint::open(converted(path, "f32"))), 1e-4);

  --old.tensors.at("blk.1.engram_embed.weight").shape.rows;
  EXPECT_ERROR(updated(old), "head 5 of its n-grams lies outside blk.1.engram_embd.weight");
}

TEST_F(DeepSeek, OpensTheLayoutWithItsTablesInAnotherFile) {
  Checkpoint old = with_tables_apart("engram_embd");
  rename_keys(old,
              {{"attention.kv_source_layers", "kv_source_layer_ids"},
               {"attention.indexer.source_layers", "index_source_layer_ids"},
               {"attention.indexer.candidate_source_layer", "attention.candidate_source_layer_id"},
               {"attention.indexer.candidate_top_k_blocks", "attention.candidate_topk_blocks"},
               {"attention.indexer.candidate_block_size", "attention.candidate_block_size"},
               {"ple.layers", "engram.layer_ids"},
               {"ple.ngram_size", "engram_max_ngram_size"},
               {"ple.heads_per_ngram", "engram_n_heads"},
               {"embedding_length_per_layer_input", "engram_head_dim"},
               {"engram.pad_token_id", "engram_pad_token_id"}});
  old.metadata.set_integer(old.key("attention.candidate_source_layer_id"), 4);
  move_into_tensor<int64_t>(old, "ple.layer_multipliers", "engram_multipliers.weight");
  move_into_tensor<int64_t>(old, "ple.head_vocab_sizes", "engram_primes.weight");
  move_into_tensor<int64_t>(old, "ple.head_offsets", "engram_offsets.weight");
  move_into_tensor<int32_t>(old, "engram.token_map", "engram_token_map.weight");
  TensorTable tables;
  for (const char* name : {"blk.1.engram_embd.weight", "blk.3.engram_embd.weight"})
    tables.insert(old.tensors.extract(name));
  old.metadata.set_string(old.key("engram.file"), "../tables.gguf");  // taken from its own folder
  old.metadata.set_string(old.key("engram.source"), "ours");
  EXPECT_ERROR(updated(old), "keeps its Engram table in tables.gguf");

  Metadata about;
  about.set_string(old.key("engram.source"), "another");
  write_gguf(file.parent_path() / "tables.gguf", about, tables);
  EXPECT_ERROR(updated(old), "was made for another model");
  about.set_string(old.key("engram.source"), "ours");
  write_gguf(file.parent_path() / "tables.gguf", about, tables);
  EXPECT_LT(error_of(updated(old)), 1e-4);
  EXPECT_EQ(updated(old).metadata.find(old.key("attention.indexer.candidate_source_layer"))->type,
            Metadata::Type::I32);

  fs::rename(split_gguf(file, 2, /*first_is_empty=*/true)[1], file.parent_path() / "tables.gguf");
  EXPECT_ERROR(updated(old), "needs the earlier file of that name");
}

// The values are those of the published model's config.json.
TEST_F(DeepSeek, GivesTheFirstFilesTheSourcesAndCandidatesOfThePublishedModel) {
  Checkpoint first;
  first.architecture = "deepseek41";
  first.metadata.set_integer(first.key("block_count"), 40);
  const Integers makers{2, 8, 14, 20}, choosers{2, 8, 14, 20, 24, 28, 32, 36};
  const StoredTensor any = stored(DType::F32, {1}, std::array{0.0F});
  for (const int64_t layer : makers)
    first.tensors.emplace(fmt::format("blk.{}.attn_compressor_kv.weight", layer), any);
  for (const int64_t layer : choosers)
    first.tensors.emplace(fmt::format("blk.{}.indexer.attn_q_b.weight", layer), any);
  const Metadata keys = updated(first).metadata;
  EXPECT_EQ(keys.integers(first.key("attention.kv_source_layers")), makers);
  EXPECT_EQ(keys.integers(first.key("attention.indexer.source_layers")), choosers);
  EXPECT_EQ(keys.integer(first.key("attention.indexer.candidate_source_layer"), 0, 99), 20);

  first.tensors.erase(
      "blk.36.indexer.attn_q_b.weight");  // some other model, of which nothing is known
  EXPECT_FALSE(updated(first).metadata.contains(first.key("attention.kv_source_layers")));
}

TEST_F(DeepSeek, KeepsAllItsLayersThoughAKeyCountsThoseOfItsDraftModel) {
  Checkpoint counted = gguf();
  counted.metadata.set_integer(counted.key("nextn_predict_layers"), 3);
  EXPECT_EQ(Model(updated(counted)).manifest.layers, 8);
}

TEST_F(DeepSeek, SaysThatAMissingLastPartMayBeItsEngramFile) {
  const std::vector<fs::path> parts = split_gguf(file, 3);
  fs::remove(parts[2]);
  EXPECT_ERROR(Checkpoint::open(parts[0]),
               "into one folder, and if the last is published as its Engram");
}

TEST_F(DeepSeek, RefusesOtherFormsByName) {
  Checkpoint other = gguf();
  other.metadata.set_string(other.key("engram.encoding"), "e4m3_e8m0_32_row264");
  EXPECT_ERROR(updated(other), "the ds4 engine's own form");
  dir.write("config.json", R"({"model_type": "deepseek_v41"})");
  EXPECT_ERROR(Checkpoint::open(dir.path()), "reads only as a GGUF");
}

// The shapes are those that llama.cpp's src/models/deepseek41.cpp asks for.
TEST_F(DeepSeek, IsConvertedWithItsTensorsWhole) {
  const Checkpoint written = Checkpoint::open(converted(file, "q8_0"));
  EXPECT_EQ(written.tensors.at("blk.1.attn_output_a.weight").shape, (Shape{192, 32, 2}));
  EXPECT_EQ(written.tensors.at("blk.1.engram_gate.weight").shape, (Shape{96, 4}));
}

}  // namespace
}  // namespace hearth::test
