#include <fcntl.h>
#include <unistd.h>

#include <cmath>
#include <csignal>

#include "cli/program.h"

namespace hearth::test {
namespace {

class BadInput : public ProgramTest {
 protected:
  /// Every command that needs the weights gives one line, which names the file and holds `parts`.
  void expect_refused(const std::string& source, Words parts) const {
    parts.push_back(source);
    for (const Words& call : {Words{"run", source, "hi"},
                              {"eval", source, "--tokens", "1,2"},
                              {"bench", source},
                              {"info", source},
                              {"convert", source, path("out.gguf")}}) {
      SCOPED_TRACE(call[0]);
      const Outcome outcome = hearth(call);
      expect_failure(outcome, parts);
      EXPECT_THAT(outcome.err, testing::StartsWith("hearth: "));
    }
    EXPECT_FALSE(fs::exists(path("out.gguf")));
  }

  std::string edited_gguf(const std::function<void(Gguf&)>& edit) const {
    Gguf file = read_gguf(gguf());
    edit(file);
    write_gguf(path("edited.gguf"), file.metadata, file.tensors);
    return path("edited.gguf");
  }

  const std::string shard = "model/model-00002-of-00002.safetensors";
};

TEST_F(BadInput, TruncatedOrCorruptFile) {
  const std::string intact = read_file(gguf(), 1'000'000);
  for (const size_t size : {size_t{10}, size_t{1000}, intact.size() - 100})
    expect_refused(home.write("cut.gguf", intact.substr(0, size)), {"truncated", "download"});
  expect_refused(home.write("empty.gguf", ""), {"empty", "download"});
  expect_refused(home.write("noise.gguf", intact.substr(5000)), {"not a GGUF", "give a"});
  const std::string endless_counts = std::string(intact).replace(8, 16, 16, '\x7F');
  expect_refused(home.write("counts.gguf", endless_counts), {"download"});
  expect_refused(path("absent.gguf"), {"no such file", "check the path"});
  fs::resize_file(path(shard), fs::file_size(path(shard)) - 1);
  expect_refused(model, {shard, "truncated", "download"});
  home.write("model/config.json", tiny.config.substr(0, 50));
  expect_refused(model, {"config.json", "JSON", "download"});
}

TEST_F(BadInput, GitLfsPointer) {
  const std::string pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:5a\nsize 9\n";
  expect_refused(home.write("pointer.gguf", pointer), {"Git LFS pointer", "git lfs pull"});
  home.write(shard, pointer);
  expect_refused(model, {shard, "Git LFS pointer", "git lfs pull"});
}

TEST_F(BadInput, MissingShard) {
  const std::vector<fs::path> parts = split_gguf(gguf(), 2);
  fs::remove(parts[1]);
  expect_failure(hearth({"run", parts[0], "hi"}), {parts[1], "missing", "download all 2"});
  fs::remove(path(shard));
  expect_refused(model, {shard, "missing", "download all 2"});
}

TEST_F(BadInput, UnknownArchitecture) {
  const auto rename = [](Gguf& file) { file.metadata.set_string("general.architecture", "a\nb"); };
  expect_refused(edited_gguf(rename), {"architecture", "use one of: llama"});
  expect_refused(tiny.set("model_type", R"("mamba")").write(model), {"'mamba'", "use one of"});
}

TEST_F(BadInput, UnknownType) {
  std::string bytes = read_file(gguf(), 1'000'000);
  const std::string name = "token_embd.weight";
  char& type = bytes[bytes.find(name) + name.size() + sizeof(uint32_t) + 2 * sizeof(uint64_t)];
  type = 24;
  expect_refused(home.write("rare.gguf", bytes), {name, "I8", "use a file made of"});
  type = 120;
  expect_refused(home.write("new.gguf", bytes), {name, "unknown type", "choose another"});
}

TEST_F(BadInput, MisshapenMissingOrExtraTensor) {
  const std::string name = "blk.1.ffn_up.weight";
  expect_refused(edited_gguf([&](Gguf& file) { file.tensors.at(name).shape = {96, 64}; }),
                 {name, "[96, 64]", "[64, 96]", "download"});
  expect_refused(edited_gguf([&](Gguf& file) { file.tensors.erase(name); }),
                 {name, "missing", "download"});
  expect_refused(edited_gguf([&](Gguf& file) { file.tensors.emplace("x", file.tensors.at(name)); }),
                 {"tensor x has no place", "download"});
}

TEST_F(BadInput, AbsurdSettings) {
  for (const std::string key : {"block_count", "embedding_length", "feed_forward_length",
                                "context_length", "attention.head_count", "attention.head_count_kv",
                                "attention.key_length", "rope.dimension_count"}) {
    for (const int64_t value : {int64_t{0}, int64_t{UINT32_MAX}}) {
      const std::string file =
          edited_gguf([&](Gguf& edited) { edited.metadata.set_integer("qwen2." + key, value); });
      expect_failure(hearth({"run", file, "hi"}), {file, key, "download"});
    }
  }
  expect_refused(
      edited_gguf([](Gguf& file) { file.metadata.set_number("qwen2.rope.freq_base", NAN); }),
      {"freq_base", "download"});
  home.write("model/generation_config.json", R"({"repetition_penalty": 0})");
  expect_refused(model, {"generation_config.json", "repetition_penalty"});
}

TEST_F(BadInput, AnEndlessContextIsCutToFit) {
  tiny.set("max_position_embeddings", "2000000000");
  write_model();
  const Outcome outcome = hearth({"run", model, "hi", "-n", "3"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, testing::HasSubstr("of the model's 2000000000 tokens"));
}

TEST_F(BadInput, NanWeights) {
  tiny.tensor("model.layers.0.mlp.up_proj.weight").values[5] = NAN;
  write_model();
  for (const Words& call : {Words{"run", model, "hi"},
                            {"eval", model, "--tokens", "1,2", "--logits", path("out.npy")},
                            {"convert", model, path("out.gguf")}}) {
    expect_failure(hearth(call), {model, "NaN", "download it again"});
  }
  EXPECT_EQ(files(), Words{"model"});
}

TEST_F(BadInput, PromptLongerThanTheContext) {
  expect_failure(hearth({"run", model, "hi", "--ctx", "4"}), {model, "holds 4", "raise --ctx"});
  expect_failure(hearth({"run", model}, {.input = std::string(100'000, '~')}),
                 {model, "holds 1024", "shorten it"});
  expect_failure(hearth({"eval", model, "--tokens", "1,2,3", "--ctx", "2"}),
                 {model, "3 tokens", "holds 2", "raise --ctx"});
  expect_failure(hearth({"run", TinyModel("gpt2").write(path("gpt2")), "hi", "--ctx", "641"}),
                 {"gpt2 has only 640 positions", "use --ctx 640"});
}

TEST_F(BadInput, FullDisk) {
  home.write("out.gguf", "the older file");
  expect_failure(hearth({"convert", model, path("out.gguf")}, {.file_limit = 50'000}),
                 {"out.gguf", "too large", "use a disk"});
  expect_failure(
      hearth({"eval", model, "--tokens", "1,2", "--logits", path("out.npy")}, {.file_limit = 1000}),
      {"out.npy", "too large", "use a disk"});
  EXPECT_THAT(files(), testing::UnorderedElementsAre("model", "out.gguf"));
  EXPECT_EQ(read_file(path("out.gguf"), 100), "the older file");
  if (!fs::exists("/dev/full")) return;  // as on macOS
  expect_failure(hearth({"run", model, "hi"}, {.output = ::open("/dev/full", O_WRONLY)}),
                 {"standard output", "No space", "free some space"});
}

TEST_F(BadInput, ConvertOntoItsSource) {
  const std::string file = gguf();
  expect_failure(hearth({"convert", file, file}), {file, "choose another name"});
}

TEST_F(BadInput, InvalidUtf8ReadsAsTheReplacementCharacter) {
  const std::string invalid = "a\xFF z\xE4\xBD";
  const std::string replaced = "a\uFFFD z\uFFFD";
  for (const Words& call : {Words{"run", model, "-n", "9", "--seed", "1"},
                            {"run", model, "-n", "9", "--seed", "1", "--raw"},
                            {"eval", model, "--text", "-"},
                            {"tokenize", model}}) {
    EXPECT_EQ(output_of(call, invalid), output_of(call, replaced)) << call[0];
  }
}

TEST_F(BadInput, ClosedPipeIsQuiet) {
  for (const Words& call : {Words{"run", model, "hi"}, {"info", model}, {"--help"}}) {
    std::array<int, 2> ends{};
    ASSERT_EQ(::pipe(ends.data()), 0);
    ::close(ends[0]);
    const Outcome outcome = hearth(call, {.output = ends[1]});
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.err, testing::Not(testing::HasSubstr("hearth:")));
  }
}

TEST_F(BadInput, InterruptedConvertLeavesNothingThatLooksFinished) {
  for (const char* name : {"lm_head.weight", "model.embed_tokens.weight"}) {
    TinyModel::Weights& table = tiny.tensor(name);  // made large enough to take a while
    table.dimensions[0] *= 200;
    const std::vector<float> part = table.values;
    for (int i = 1; i < 200; ++i) table.values.insert(table.values.end(), part.begin(), part.end());
  }
  write_model();
  for (const int signal : {SIGINT, SIGTERM, SIGKILL}) {
    const auto interrupt = [&](Process& process) {
      ASSERT_TRUE(eventually([&] { return files().size() > 1; }));
      process.signal(signal);
    };
    const Outcome outcome =
        hearth({"convert", model, path("out.gguf"), "--type", "q4_1", "-t", "1"},
               {.meanwhile = interrupt});
    if (signal == SIGKILL) {
      EXPECT_THAT(files(),
                  testing::UnorderedElementsAre("model", testing::EndsWith(".incomplete")));
    } else {
      expect_failure(outcome, {"interrupted"});
      EXPECT_EQ(files(), Words{"model"});
    }
  }
}

}  // namespace
}  // namespace hearth::test
