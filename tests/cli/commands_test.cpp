#include <cstring>
#include <sstream>

#include "cli/program.h"
#include "hub/mock_hub.h"
#include "loading/quantities.h"

namespace hearth::test {
namespace {

using testing::HasSubstr;

class Commands : public ProgramTest {
 protected:
  /// What a call prints with --json, which must be one object on one line.
  Metadata json_of(Words arguments, const std::string& input = "") const {
    arguments.emplace_back("--json");
    const std::string out = output_of(arguments, input);
    EXPECT_EQ(out.find('\n'), out.size() - 1);
    return Metadata::from_json_file(home.write("out.json", out));
  }

  Words greedy(Words more) const {
    more.insert(more.begin(), {"run", model, "-n", "20", "--temperature", "0"});
    return more;
  }
};

TEST_F(Commands, EachHasHelp) {
  const std::string overview = output_of({"--help"});
  for (const std::string name :
       {"run", "pull", "list", "rm", "info", "tokenize", "eval", "bench", "convert", "selftest"}) {
    EXPECT_THAT(overview, HasSubstr("  " + name + " "));
    EXPECT_THAT(output_of({name, "--help"}), HasSubstr("Usage: hearth " + name));
    EXPECT_EQ(output_of({"help", name}), output_of({name, "-h"}));
    expect_failure(hearth({name, "--no-such-option"}), {"hearth " + name + " --help"}, 2);
  }
  EXPECT_EQ(output_of({"help", "--help"}), overview);
  EXPECT_THAT(output_of({"--version"}), testing::MatchesRegex("hearth [0-9.]+\n"));
}

TEST_F(Commands, HelpFitsATerminalButKeepsExamplesWhole) {
  for (const Words& call :
       {Words{"help"}, {"help", "serve"}, {"help", "trial"}, {"help", "amica"}}) {
    const std::string help = output_of(call);
    std::istringstream lines(help.substr(0, help.find("Examples:")));
    for (std::string line; std::getline(lines, line);) EXPECT_LT(line.size(), 80) << line;
  }
  EXPECT_THAT(output_of({"help", "trial"}), HasSubstr("--budget 300\n  hearth trial night -m "));
}

TEST_F(Commands, AWrongCallExitsWithTwo) {
  for (const auto& [call, complaint] : std::vector<std::pair<Words, std::string>>{
           {{}, "no command"},
           {{"fly"}, "unknown command 'fly'"},
           {{"fly", "run"}, "unknown command 'fly'"},
           {{"run"}, "MODEL"},
           {{"amica", "a.set", "--out", ""}, "needs --out DIR"},
           {{"run", model, "Why", "is", "it", "blue"}, "'is it blue'; put quotes"},
           {{"run", model, "hi", "--temp", "0"}, "no option '--temp'"},
           {{"run", model}, "the prompt is empty"},
           {{"run", model, "hi", "--temperature", "nan"}, "--temperature takes a number"},
           {{"run", model, "hi", "--threads", "0"}, "--threads takes a whole number"},
           {{"run", model, "hi", "--device", "abacus"}, "--device takes one of"},
           {{"run", model, "hi", "--device", "cpu,"}, "--device takes one of"},
           {{"run", model, "hi", "--device", "cpu:1"}, "as in cuda:0"},
           {{"run", model, "hi", "--device", "cuda:-1"}, "not 'cuda:-1'"},
           {{"run", model, "hi", "--device", "cuda:0,cuda:x"}, "not 'cuda:x'"},
           {{"run", model, "hi", "--device", "auto,cpu"}, "auto stands alone"},
           {{"selftest", "--device", "cpu,cpu"}, "takes one --device"},
           {{"run", model, "hi", "--vram", "11"}, "such as 1536MiB or 11G, not '11'"},
           {{"run", model, "hi", "--kv", "q4"}, "--kv takes one of"},
           {{"run", model, "hi", "--raw", "--system", "x"}, "--system"},
           {{"eval", model}, "either --text or --tokens"},
           {{"eval", model, "--tokens", "1,x"}, "not 'x'"},
           {{"bench", model, "-p", "0", "-n", "0"}, "nothing to measure"},
           {{"bench", model, "-n", "3", "--verify", "4"}, "needs -n 4 or more"},
           {{"bench", model, "--verify", "9"}, "--verify"},
           {{"convert", model, path("out"), "--type", "q3"}, "q4_k_m"},
       }) {
    const Outcome outcome = hearth(call);
    expect_failure(outcome, {complaint}, 2);
    EXPECT_EQ(outcome.out, "");
  }
}

TEST_F(Commands, RunAnswersAnArgumentOrAPipeThroughTheTemplate) {
  const Outcome outcome = hearth(greedy({"Why?"}));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, testing::ContainsRegex("wrote 20 .*stopped by -n"));
  EXPECT_GT(outcome.out.size(), 20);
  EXPECT_EQ(output_of(greedy({}), "Why?\r\n"), outcome.out);
  EXPECT_EQ(output_of(greedy({"--raw", "<s>user: Why?</s><s>assistant:"})), outcome.out);
  EXPECT_EQ(output_of(greedy({"--raw", "<s>system: No.</s><s>user: Why?</s><s>assistant:"})),
            output_of(greedy({"Why?", "--system", "No."})));
  EXPECT_EQ(output_of({"run", gguf("f32"), "Why?", "-n", "20", "--top-k", "1"}), outcome.out);

  const std::string stop = outcome.out.substr(10, 3);
  EXPECT_EQ(output_of(greedy({"--stop", stop, "Why?"})),
            outcome.out.substr(0, outcome.out.find(stop)) + "\n");
}

TEST_F(Commands, RunRepeatsItselfOnlyWithASeed) {
  const Words call{"run", model, "Why?", "-n", "20"};
  EXPECT_NE(output_of(call), output_of(call));
  EXPECT_EQ(output_of({"run", model, "Why?", "-n", "20", "--seed", "7", "-t", "1"}),
            output_of({"run", model, "Why?", "-n", "20", "--seed", "7", "-t", "3"}));
}

TEST_F(Commands, RunContinuesTheTextOfAModelWithNoTemplate) {
  fs::remove(path("model/chat_template.jinja"));
  const Outcome outcome = hearth(greedy({"Once"}));
  EXPECT_THAT(outcome.err, HasSubstr("no chat template"));
  EXPECT_EQ(outcome.out, output_of(greedy({"Once", "--raw"})));
}

TEST_F(Commands, EvalWritesTransformersLogits) {
  const TinyModel llama("llama");
  std::string ids;
  for (const int32_t token : tiny_tokens()) ids += fmt::format("{},", token);
  output_of({"eval", llama.write(path("llama")), "--tokens", ids, "--precision", "full", "--logits",
             path("out.npy")});
  const std::string file = read_file(path("out.npy"), 1'000'000);
  ASSERT_THAT(file.substr(0, 128), HasSubstr("(80, 500)"));
  std::vector<float> logits(size_t{80} * 500);
  const size_t bytes = logits.size() * sizeof(float);
  std::memcpy(logits.data(), file.data() + file.size() - bytes, bytes);
  EXPECT_LT(llama.error_of(logits, 500), 1e-4);
  EXPECT_EQ(output_of({"eval", model, "--tokens", "1", "--logits", path("out.npy")}), "");
}

TEST_F(Commands, EvalReadsTextHoweverItWasSaved) {
  const std::string text = "Café 🔥\nfire\n";
  const std::string expected =
      output_of({"eval", model, "--tokens", output_of({"tokenize", model}, text)});
  EXPECT_THAT(expected, testing::StartsWith("perplexity "));
  const auto utf16 = [](std::u16string_view units, bool big_endian) {
    std::string bytes;
    for (const char16_t unit : units) {
      for (const bool high : {big_endian, !big_endian})
        bytes += static_cast<char>(high ? unit >> 8 : unit);
    }
    return bytes;
  };
  for (const std::string& saved :
       Words{text, "\uFEFFCafé 🔥\r\nfire\r\n", "Café 🔥\rfire\r",
             utf16(u"\uFEFFCafé 🔥\r\nfire\r\n", false), utf16(u"\uFEFFCafé 🔥\nfire\n", true)}) {
    EXPECT_EQ(output_of({"eval", model, "--text", home.write("text", saved)}), expected);
    EXPECT_EQ(output_of({"eval", model, "--text", "-"}, saved), expected);
  }
  const Metadata result = json_of({"eval", model, "--text", "-", "--ctx", "2"}, text);
  EXPECT_GT(result.number("perplexity", 1, 1e9), 1);
  EXPECT_EQ(result.integer("windows", 1, 99), (result.integer("tokens", 1, 99) + 1) / 2);
}

TEST_F(Commands, AnEightBitCacheMovesThePerplexityOnlyALittle) {
  const auto perplexity = [&](const std::string& kv) {
    return json_of({"eval", model, "--tokens", "5,90,17,33,250,8,61,400,2,77", "--kv", kv})
        .number("perplexity", 1, 1e9);
  };
  const double usual = perplexity("auto");
  const double rounded = perplexity("q8");
  EXPECT_NE(rounded, usual);
  EXPECT_NEAR(rounded / usual, 1, 0.02);
}

TEST_F(Commands, InfoDownloadsNoWeights) {
  MockHub mock;
  mock.publish({{"model-F16.gguf", read_file(gguf(), 1 << 26)}});
  const ScopedEnv online("HF_HUB_OFFLINE", std::nullopt), endpoint("HF_ENDPOINT", mock.hub.url());
  const ScopedEnv direct("no_proxy", "*");
  const Metadata info = json_of({"info", "owner/model"});
  EXPECT_EQ(info.string("architecture"), "qwen2");
  EXPECT_EQ(info.find_flag("downloaded"), false);
  EXPECT_FALSE(info.contains("path"));
  EXPECT_THAT(output_of({"list"}), testing::Not(HasSubstr("owner/model")));
}

TEST_F(Commands, InfoOnALocalModelNeedsNoTemporaryFolder) {
  const Outcome info =
      hearth({"info", model}, {.launcher = {"/usr/bin/env", "TMPDIR=/nonexistent"}});
  EXPECT_EQ(info.status, 0) << info.err;
}

TEST_F(Commands, InfoDescribesAFolderAndItsConversion) {
  int64_t parameters = 0;
  for (const auto& weights : tiny.tensors) parameters += std::ssize(weights.values);
  for (const auto& [source, type] : {std::pair{model, "BF16"}, {gguf("Q8_0"), "Q8_0"}}) {
    const Metadata info = json_of({"info", source});
    EXPECT_EQ(info.string("architecture"), "qwen2");
    EXPECT_EQ(info.integer("parameters", 0, INT32_MAX), parameters);
    EXPECT_EQ(info.integer("context", 0, INT32_MAX), 1024);
    EXPECT_EQ(info.find_flag("chat_template"), true);
    EXPECT_TRUE(info.contains(fmt::format("types.{}", type)));
    EXPECT_THAT(output_of({"info", source}), testing::ContainsRegex("\nlayers +2\n"));
  }
}

TEST_F(Commands, BenchGivesRatesAndTheirShareOfTheLimit) {
  const Metadata result = json_of({"bench", model, "-p", "16", "-n", "4", "-d", "70", "-r", "2"});
  for (const std::string stage : {"prefill", "decode"}) {
    const auto number = [&](const char* key) { return result.number(stage + key, 1e-9, 1e12); };
    EXPECT_DOUBLE_EQ(number("_share"), number("_tok_s") / number("_limit_tok_s"));
  }
  EXPECT_GT(result.number("load_seconds", 0, 1e3) * result.number("load_bytes_s", 0, 1e15), 1e4);
  expect_failure(hearth({"bench", TinyModel("gpt2").write(path("gpt2")), "--depth", "4096"}),
                 {"only 640 positions", "lower --depth"});
}

TEST_F(Commands, BenchSetsAVerifyingStepBesideOneToken) {
  const std::string hybrid = TinyModel("qwen35moe").write(path("hybrid"));
  const Metadata result = json_of({"bench", hybrid, "-p", "0", "-n", "10", "--verify", "4"});
  const auto number = [&](const char* key) { return result.number(key, 1e-9, 1e12); };
  const double ratio = number("verify_ms") / 1000 * number("decode_tok_s");
  EXPECT_NEAR(number("verify_ratio"), ratio, 1e-9 * ratio);
  EXPECT_GT(number("guess_ms"), 0);
  EXPECT_FALSE(json_of({"bench", hybrid, "-p", "0", "-n", "4", "--verify", "4", "--draft", "off"})
                   .contains("guess_ms"));
  EXPECT_THAT(output_of({"bench", hybrid, "-p", "0", "-n", "8", "--verify", "8"}),
              testing::ContainsRegex("\nverify .* ms +for 8 tokens, .* times the time of one\n"));
  EXPECT_FALSE(json_of({"bench", hybrid, "-p", "0", "-n", "2"}).contains("verify_ms"));
}

TEST_F(Commands, SplitTheLayersOverAListOfDevices) {
  const std::string whole = output_of(greedy({"hi", "--device", "cpu", "--precision", "full"}));
  for (const std::string devices : {"cpu,cpu", "Reference, CPU"}) {
    const Outcome split = hearth(greedy({"hi", "--device", devices, "--precision", "full"}));
    EXPECT_EQ(split.out, whole);
    EXPECT_THAT(split.err, testing::ContainsRegex(" for layer 0 and cpu .* for layer 1\n"));
  }
  const std::string timed = output_of(
      {"bench", model, "-p", "16", "-n", "4", "-r", "1", "--device", "cpu,cpu", "--json"});
  EXPECT_THAT(timed, testing::ContainsRegex(R"("layers": ?1,.*"layers": ?1,)"));
  expect_failure(hearth(greedy({"hi", "--device", "cpu,cpu,cpu"})), {"at most 2 of the 3 devices"});
}

TEST(Sizes, AreReadInBinaryAndDecimalUnits) {
  EXPECT_EQ(parse_size("--vram", "1536MiB"), uint64_t{1536} << 20);
  EXPECT_EQ(parse_size("--vram", "11G"), uint64_t{11} << 30);
  EXPECT_EQ(parse_size("--vram", "7.5 gb"), 7'500'000'000);
  for (const char* text : {"", "G", "0G", "-1G", "nanG", "infG", "1e3M", "8GiBs", "9999999T"})
    EXPECT_ERROR(parse_size("--vram", text), "--vram takes a size") << text;
}

TEST_F(Commands, SelftestPassesAndRefusesAnUnknownInstructionSet) {
  const Metadata result = json_of({"selftest", "--precision", "fast"});
  EXPECT_GT(result.integer("passed", 0, INT32_MAX), 10);
  EXPECT_EQ(result.integer("failed", 0, INT32_MAX), 0);
  EXPECT_EQ(json_of({"selftest", "--only", "route Q"}).integer("passed", 0, INT32_MAX), 2);
  expect_failure(hearth({"selftest", "--only", "nothing"}), {"no check's name starts with"}, 2);
  const ScopedEnv isa("HEARTH_ISA", "abacus");
  expect_failure(hearth({"selftest"}), {"HEARTH_ISA", "portable"});
}

TEST_F(Commands, ACachedModelIsListedRunAndRemovedOffline) {
  const std::string commit(40, 'a');
  const std::string repository = ".cache/huggingface/hub/models--someone--tiny/";
  home.write(repository + "refs/main", commit);
  fs::create_directories(path(repository + "snapshots"));
  fs::copy(model, path(repository + "snapshots/" + commit));
  EXPECT_THAT(output_of({"list"}), HasSubstr("someone/tiny"));
  EXPECT_THAT(output_of({"list", "--json"}), HasSubstr("\"someone/tiny\""));
  EXPECT_EQ(output_of({"run", "someone/tiny", "Why?", "-n", "20", "--temperature", "0"}),
            output_of(greedy({"Why?"})));
  output_of({"rm", "someone/tiny"});
  EXPECT_FALSE(fs::exists(path(repository)));
  expect_failure(hearth({"pull", "someone/tiny"}), {"someone/tiny", "HF_HUB_OFFLINE", "unset it"});
}

TEST_F(Commands, WithoutAGpuAutoSaysWhyAndCudaStops) {
  const ScopedEnv no_gpu("CUDA_VISIBLE_DEVICES", "-1");
  const ScopedEnv no_driver("VK_DRIVER_FILES", path("none.json"));
  const ScopedEnv any_kernels("HEARTH_ISA", std::nullopt);
  const fs::path build = fs::path(HEARTH_PROGRAM).parent_path();
  const bool has_back_end = fs::exists(build / "libhearth-cuda.so");
  const std::string cause = has_back_end ? "NVIDIA driver" : "no cuda back end";
  expect_failure(hearth({"run", model, "hi", "-n", "1", "--device", "cuda"}), {cause});
  for (const std::string devices : {"cuda", "cuda:1", "cpu,cuda"})  // before any download
    expect_failure(hearth({"run", "no-such/model", "hi", "--device", devices}), {cause});

  const Outcome automatic = hearth({"run", model, "hi", "-n", "1"});
  EXPECT_EQ(automatic.status, 0);
  EXPECT_THAT(automatic.err, testing::HasSubstr("on cpu"));
  EXPECT_THAT(automatic.err, testing::Not(HasSubstr("install")));
  EXPECT_EQ(automatic.err.starts_with("using the CPU: "),
            has_back_end || fs::exists(build / "libhearth-vulkan.so"))
      << automatic.err;
}

}  // namespace
}  // namespace hearth::test
