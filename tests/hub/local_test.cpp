#include <sys/stat.h>

#include "base/file_lock.h"
#include "hub/fixture.h"
#include "hub/gguf_files.h"
#include "hub/name.h"
#include "hub/remove.h"

namespace hearth::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

using Names = HubTest;

TEST_F(Names, AreReadAsPeopleTypeThem) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"a/b", "a/b"},
      {" a/b/ ", "a/b"},
      {"a/b:q4_k_m", "a/b:q4_k_m"},
      {"a/b:dir/file.gguf", "a/b:dir/file.gguf"},
      {"a/b@refs/pr/1:Q8_0", "a/b@refs/pr/1:Q8_0"},
      {"hf.co/a/b:Q8_0", "a/b:Q8_0"},
      {"huggingface.co/a/b.gguf", "a/b.gguf"},
      {"https://www.huggingface.co/a/b/?library=x#usage", "a/b"},
      {"https://huggingface.co/a/b/tree/main", "a/b"},
      {"https://huggingface.co/a/b/tree/refs%2Fpr%2F1/Q8_0", "a/b@refs/pr/1:Q8_0"},
      {"https://huggingface.co/a/b/blob/main/config.json", "a/b"},
      {"https://huggingface.co/a/b/resolve/main/c%20d.gguf?download=true", "a/b:c d.gguf"}};
  for (const auto& [typed, meant] : cases) {
    EXPECT_EQ(hub::parse_hub_name(typed).value_or(hub::HubName{}).str(), meant) << typed;
  }
  for (const char* other :
       {"", "./a", "/a/b", "~/a", "a/b.GGUF", "a/b/c", "a/..", "a/b--c", "a b/c", "a/b@../c",
        "a/b:../c.gguf", "https://example.com/a/b", "hf.co/a/b%"}) {
    EXPECT_FALSE(hub::parse_hub_name(other)) << other;
  }
}

std::string chosen(const std::vector<std::string>& files, std::string_view tag) {
  const auto model = hub::choose_gguf(hub::group_gguf_files(files), tag);
  return model ? model->parts.front() : "none";
}

TEST(GgufChoice, MatchesWholeQuantizations) {
  const std::vector<std::string> files{"m-BF16.gguf",     "m.Q4_K_M.gguf",     "m-IQ4_NL.gguf",
                                       "m_q5_k_s.gguf",   "m-UD-Q4_K_XL.gguf", "m-UD-Q4_K_M.gguf",
                                       "mmproj-F16.gguf", "m-Q4_0_4_4.gguf"};
  EXPECT_EQ(chosen(files, "q4_k_m"), "m.Q4_K_M.gguf");
  EXPECT_EQ(chosen(files, "UD-Q4_K_M"), "m-UD-Q4_K_M.gguf");
  EXPECT_EQ(chosen(files, "Q4_K_XL"), "m-UD-Q4_K_XL.gguf");
  EXPECT_EQ(chosen(files, "Q5_K_S"), "m_q5_k_s.gguf");
  EXPECT_EQ(chosen(files, "m-bf16.gguf"), "m-BF16.gguf");
  for (const char* tag : {"Q4_K", "F16", "Q4_NL", "Q4_0", "K_M", "mmproj-F16.gguf"}) {
    EXPECT_EQ(chosen(files, tag), "none") << tag;
  }
  const auto models = hub::group_gguf_files(files);
  for (const hub::GgufFiles& model : models) {
    EXPECT_EQ(chosen(files, hub::tag_for(model, models)), model.parts.front());
  }
}

TEST(GgufChoice, DefaultsToTheMainModel) {
  EXPECT_EQ(chosen({"m-F16.gguf", "m-Q8_0.gguf", "m-Q4_K_M.gguf"}, ""), "m-Q4_K_M.gguf");
  EXPECT_EQ(chosen({"m-F16.gguf", "m-Q8_0.gguf", "m-Q4_0.gguf"}, ""), "m-Q8_0.gguf");
  EXPECT_EQ(chosen({"m-F32.gguf", "m-IQ1_S.gguf", "m-Q6_K.gguf"}, ""), "m-Q6_K.gguf");
  EXPECT_EQ(chosen({"m-Q4_K_M-00001-of-00002.gguf", "m-Q8_0.gguf"}, ""), "m-Q8_0.gguf");
  EXPECT_EQ(chosen({"m-MTP-Q4_0-imatrix.gguf"}, ""), "m-MTP-Q4_0-imatrix.gguf");
  EXPECT_EQ(chosen({"m-mmproj-Q8_0.gguf", "eagle3-m-Q8_0.gguf", "DFlash-m-Q4_K_M.gguf",
                    "imatrix_m.gguf", "../m-Q4_K_M.gguf", "model.gguf"},
                   ""),
            "model.gguf");
  EXPECT_EQ(
      chosen({"DeepSeek-V4.1-Flash-Engram-IQ4_NL.gguf", "DeepSeek-V4.1-Flash-IQ2_XS.gguf"}, ""),
      "DeepSeek-V4.1-Flash-IQ2_XS.gguf");
}

using Paths = HubTest;

TEST_F(Paths, LeadToTheModel) {
  for (const auto& [name, content] : folder_model) home.write("folder/" + name, content);
  for (const char* typed :
       {"~/folder", "~/folder/", "~/folder/config.json", "~/folder/model.safetensors"}) {
    EXPECT_EQ(resolve(typed), home.path() / "folder") << typed;
  }
  const fs::path first = home.write("split/m-00001-of-00002.gguf", "");
  EXPECT_EQ(resolve(home.write("split/m-00002-of-00002.gguf", "")), first);
  EXPECT_EQ(resolve("~/split"), first);
  home.write("split/other.gguf", "");
  EXPECT_ERROR(resolve("~/split"), "holds 2 GGUF models");
}

TEST_F(Paths, ThatAreMistypedNeverReachTheHub) {
  for (const char* typed : {"m.gguf", "models/m.gguf", "./m", "../a/b", "/a/b", "~/m", "a/b/c"}) {
    EXPECT_ERROR(resolve(typed), "no such file");
    EXPECT_ERROR(pull(typed), "is a path");
  }
  for (const char* typed : {"", "llama3.2:1b", "why is the sky blue?"}) {
    EXPECT_ERROR(resolve(typed), "owner/repo[:QUANT]");
  }
  EXPECT_THAT(mock.hub.requests(), IsEmpty());
}

class Stores : public HubTest {
 protected:
  fs::path add_to_ollama(const std::string& manifest, const fs::path& store = ".ollama/models") {
    const std::string config = R"({"file_type": "Q8_0"})";
    home.write(store / "blobs" / ("sha256-" + sha256(config)), config);
    home.write(store / "manifests" / manifest,
               fmt::format(R"({{"config": {{"digest": "sha256:{0}"}}, "layers": [
                   {{"mediaType": "application/vnd.ollama.image.license", "digest": "sha256:{0}"}},
                   {{"digest": "sha256:{1}", "size": {2},
                     "mediaType": "application/vnd.ollama.image.model"}}]}})",
                           sha256(config), sha256(manifest), manifest.size()));
    return home.write(store / "blobs" / ("sha256-" + sha256(manifest)), manifest);
  }

  void TearDown() override { EXPECT_THAT(mock.hub.requests(), IsEmpty()); }
};

TEST_F(Stores, OfOllamaAreUsedInPlace) {
  const ScopedEnv variable("OLLAMA_MODELS", home.path() / "moved");
  const fs::path tagged = add_to_ollama("registry.ollama.ai/library/tiny3.2/1b", "moved");
  const fs::path latest = add_to_ollama("registry.ollama.ai/someone/tuned/latest");
  const fs::path from_hub = add_to_ollama("hf.co/owner/model/Q8_0");
  EXPECT_THAT(listed(),
              ElementsAre("tiny3.2:1b", "hf.co/owner/model:Q8_0", "someone/tuned:latest"));
  EXPECT_EQ(hub::list_models().at(0).quant, "Q8_0");
  EXPECT_EQ(resolve("tiny3.2:1B"), tagged);
  EXPECT_EQ(resolve("someone/tuned"), latest);
  for (const char* name : {"hf.co/owner/model:Q8_0", "owner/model:q8_0", "owner/model"}) {
    EXPECT_EQ(resolve(name), from_hub);
    EXPECT_ERROR(hub::remove(name), "`ollama rm hf.co/owner/model:Q8_0`");
  }
  EXPECT_ERROR(pull("tiny3.2:1b"), "belongs to Ollama");
}

TEST_F(Stores, OfLmStudioAreUsedInPlace) {
  const fs::path newer = home.write(".lmstudio/models/owner/model/m-Q4_K_M.gguf", "x");
  const fs::path older = home.write(".cache/lm-studio/models/owner/model/m-Q8_0.gguf", "x");
  home.write(".lmstudio/models/owner/model/mmproj-F16.gguf", "x");
  EXPECT_THAT(listed(), ElementsAre("owner/model/m-Q4_K_M", "owner/model/m-Q8_0"));
  EXPECT_EQ(resolve("owner/model/m-Q8_0"), older);
  EXPECT_EQ(resolve("owner/model:Q8_0"), older);
  EXPECT_EQ(resolve("owner/model"), newer);
  EXPECT_ERROR(hub::remove("owner/model/m-Q8_0"), "belongs to LM Studio");
}

TEST_F(Stores, RuleOutOnlyNamesThatTheyLack) {
  add_to_ollama("registry.ollama.ai/library/tiny/latest");
  add_to_ollama("registry.ollama.ai/library/small/1b");
  home.write(".lmstudio/models/their/model/m-Q8_0.gguf", "x");
  fs::create_directories(repo);
  for (const char* name :
       {"Tiny", "tiny:latest", "small:1B", "their/model/m-Q8_0", "Owner/model:F32"})
    EXPECT_TRUE(hub::may_list(name)) << name;
  for (const char* name : {"claude-x", "small", "their/other", "owner/other"})
    EXPECT_FALSE(hub::may_list(name)) << name;
}

TEST_F(Stores, WithBrokenEntriesAreStillListed) {
  const std::string library = "registry.ollama.ai/library/";
  const fs::path manifests = home.path() / ".ollama/models/manifests" / library;
  add_to_ollama(library + "good/1b");
  fs::resize_file(add_to_ollama(library + "short/1b"), 1);
  home.write(manifests / "garbled/1b", "{\"layers\": [");
  home.write(manifests / "deep/1b", std::string(100'000, '['));
  home.write(manifests / "odd/1b", R"({"layers": {"a": {"b": 1}}, "config": 3})");
  home.write(manifests / "outside/1b", R"({"layers": [{"digest": "sha256:../../x",
      "mediaType": "application/vnd.ollama.image.model"}]})");
  ::mkfifo((manifests / "odd/pipe").c_str(), 0600);
  home.write(".lmstudio/models/owner/model/m-00002-of-00002.gguf", "x");
  fs::create_symlink("nowhere", home.path() / ".lmstudio/models/owner/model/gone.gguf");
  home.write(repo / "refs/main", "../..");
  home.write(repo / "snapshots" / git_sha1("") / "model.safetensors.index.json", "[");

  EXPECT_THAT(listed(), ElementsAre("owner/model!", "good:1b", "short:1b!", "owner/model/m!"));
  EXPECT_ERROR(resolve("short:1b"), "incomplete in Ollama's store");
}

class Remove : public HubTest {
 protected:
  Remove() {
    mock.publish({{"m-Q4_0.gguf", weights("4")}, {"m-Q4_1.gguf", weights("4")}});
    pull("owner/model:Q4_0");
    pull("owner/model:Q4_1");
    mock.publish({{"m-Q4_0.gguf", weights("4")}, {"m-Q8_0.gguf", weights("8", 80'000)}});
    pull("owner/model:Q4_0");
    pull("owner/model:Q8_0");
  }
};

TEST_F(Remove, OneQuantizationAndOnlyItsOwnBlobs) {
  EXPECT_THAT(listed(), ElementsAre("owner/model:Q4_0", "owner/model:Q8_0", "owner/model:Q4_1"));
  EXPECT_EQ(hub::remove("owner/model:q4_0"), 0);
  EXPECT_TRUE(content_of(resolve("owner/model:Q4_1")) == weights("4"));
  EXPECT_EQ(hub::remove("owner/model:Q8_0"), 80'000);
  EXPECT_THAT(listed(), ElementsAre("owner/model:Q4_1"));
  EXPECT_EQ(hub::remove("owner/model:Q4_1"), 50'000);
  EXPECT_FALSE(fs::exists(repo));
}

TEST_F(Remove, AWholeRepositoryButNothingItLinksTo) {
  const fs::path outside = home.write("mine/file", "x");
  fs::create_directory_symlink(outside.parent_path(), repo / "snapshots/link");
  EXPECT_GE(hub::remove("owner/model"), 130'000);
  EXPECT_FALSE(fs::exists(repo));
  EXPECT_TRUE(fs::exists(outside));
}

TEST_F(Remove, UnfinishedDownloadsOnlyWhenAsked) {
  home.write(repo / "blobs/abc.incomplete", "12345");
  hub::remove("owner/model:Q8_0");
  EXPECT_EQ(listed().back(), "owner/model:partial!");
  EXPECT_EQ(hub::remove("owner/model:partial"), 5);
  EXPECT_THAT(listed(), ElementsAre("owner/model:Q4_0", "owner/model:Q4_1"));
}

TEST_F(Remove, NothingDuringADownload) {
  {
    FileLock held_by_python(locks / "abc.lock");
    ASSERT_TRUE(held_by_python.try_lock());
    EXPECT_ERROR(hub::remove("owner/model"), "is being downloaded");
  }
  mock.publish({{"m-F16.gguf", weights("f")}});
  progress.on_note = [](std::string_view) {
    EXPECT_ERROR(hub::remove("owner/model:partial"), "is being downloaded");
  };
  pull("owner/model:F16");
  EXPECT_EQ(listed().size(), 4);
}

TEST_F(Remove, NothingThatIsNotNamed) {
  EXPECT_ERROR(hub::remove(home.write("mine.gguf", "x")), "is a path");
  EXPECT_ERROR(hub::remove(repo), "is a path");
  for (const char* name : {"owner/other", "owner/model:Q6_K", "owner/model:m", "owner/model@v1",
                           "owner/model:", "hf.co/owner/model/blob/main/README.md"}) {
    EXPECT_ERROR(hub::remove(name), "is not in the cache");
  }
  EXPECT_EQ(listed().size(), 3);
}

}  // namespace
}  // namespace hearth::test
