#include "hub/draft_heads.h"
#include "hub/fixture.h"
#include "hub/remove.h"
#include "hub/vision_towers.h"
#include "support/tiny_model.h"

namespace hearth::test {
namespace {

std::string head_chosen(const std::string& model, std::vector<std::string> paths) {
  paths.push_back(model);
  const std::vector<hub::GgufFiles> heads = hub::draft_heads_for(model, paths);
  return heads.empty() ? "" : heads.front().parts.front();
}

TEST(DraftHeadNames, PreferTheSameQuantizationAndThenTheNextFinerOne) {
  const std::vector<std::string> heads{"mtp-m-BF16.gguf", "mtp-m-Q3_K_M.gguf", "mtp-m-Q8_0.gguf",
                                       "mtp-m-Q4_0.gguf", "mtp-m-Q4_K_M.gguf"};
  EXPECT_EQ(head_chosen("m-Q4_K_M.gguf", heads), "mtp-m-Q4_K_M.gguf");
  EXPECT_EQ(head_chosen("m-UD-IQ2_XXS.gguf", heads), "mtp-m-Q3_K_M.gguf");
  EXPECT_EQ(head_chosen("Q5_K_S/m-Q5_K_S-00001-of-00002.gguf", heads), "mtp-m-Q8_0.gguf");
  EXPECT_EQ(head_chosen("m-F32.gguf", heads), "mtp-m-BF16.gguf");
  EXPECT_EQ(head_chosen("m.gguf", heads), "mtp-m-Q8_0.gguf");
  EXPECT_EQ(head_chosen("m.gguf", {"mtp-m-Q8_0.gguf", "mtp-m-shared-Q8_0.gguf"}),
            "mtp-m-shared-Q8_0.gguf");
}

TEST(DraftHeadNames, AreNotThoseOfOtherModels) {
  const std::string model = "Qwen3.6-27B-Q4_0.gguf";
  EXPECT_EQ(head_chosen(model, {"mtp-Q4_0.gguf", "MTP/qwen3.6-27b-Q8_0-MTP.gguf"}),
            "MTP/qwen3.6-27b-Q8_0-MTP.gguf");
  EXPECT_EQ(head_chosen(model, {"mtp-Q4_0.gguf", "Other-Q4_0.gguf"}), "mtp-Q4_0.gguf");
  EXPECT_EQ(head_chosen(model, {"mtp-Qwen3.5-27B-Q4_0.gguf"}), "");
  EXPECT_EQ(head_chosen(model, {"Qwen3.6-27B-MTP-Q4_0.gguf", "draft-Qwen3.6-27B.gguf"}), "");
  EXPECT_EQ(head_chosen(model, {"mtp-Qwen3.6-27B-Q4_0-00001-of-00002.gguf"}), "");

  const std::string head = "mtp-" + model;
  for (const char* renamed : {"Qwen3.6-27B-Tuned-Q4_0.gguf", "mine.gguf"}) {
    EXPECT_EQ(head_chosen(renamed, {head}), head);
    EXPECT_EQ(head_chosen(renamed, {head, model}), "");
  }
}

std::string tower_chosen(const std::string& model, std::vector<std::string> paths) {
  paths.push_back(model);
  const std::vector<hub::GgufFiles> towers = hub::vision_tower.among(model, paths);
  return towers.empty() ? "" : towers.front().parts.front();
}

TEST(VisionTowerNames, PreferSixteenBitsAndTheModelsOwnName) {
  const std::string model = "Q4_K_XL/Qwen3.5-9B-UD-Q4_K_XL-00001-of-00002.gguf";
  EXPECT_EQ(tower_chosen(model, {"mmproj-BF16.gguf", "mmproj-F16.gguf", "mmproj-F32.gguf"}),
            "mmproj-F16.gguf");
  EXPECT_EQ(tower_chosen(model, {"mmproj-F32.gguf", "mmproj-model-bf16.gguf"}),
            "mmproj-model-bf16.gguf");
  EXPECT_EQ(tower_chosen(model, {"mmproj-F16.gguf", "Qwen3.5-9B.mmproj-Q8_0.gguf"}),
            "Qwen3.5-9B.mmproj-Q8_0.gguf");
  EXPECT_EQ(tower_chosen(model, {"mmproj-Qwen3.5-4B-F16.gguf", "._mmproj-F16.gguf"}), "");
  EXPECT_EQ(tower_chosen(model, {"mmproj-gemma-F16.gguf", "gemma-Q8_0.gguf"}), "");
  // As in the one folder that llama.cpp used to keep all its downloads in.
  EXPECT_EQ(tower_chosen("a_m-9B-GGUF_m-9B-Q8_0.gguf",
                         {"a_m-4B-GGUF_mmproj-F16.gguf", "a_m-9B-GGUF_mmproj-F32.gguf"}),
            "a_m-9B-GGUF_mmproj-F32.gguf");
}

class SeparateHeads : public HubTest {
 protected:
  /// A GGUF with one tensor, whose name also tells it from the others.
  std::string gguf(const std::string& tensor, const char* architecture = "qwen35moe") const {
    Metadata metadata;
    metadata.set_string("general.architecture", architecture);
    const Tensor values = Tensor::from_floats(DType::F32, {8}, std::vector<float>(8));
    write_gguf(home.path() / "made.gguf", metadata,
               {{tensor, {DType::F32, "F32", values.shape, values.matrices[0]}}});
    return content_of(home.path() / "made.gguf");
  }

  std::vector<std::string> cached(const std::string& commit) const {
    return hub::files_under(repo / "snapshots" / commit);
  }
};

TEST_F(SeparateHeads, AreFetchedWithTheModelAndFoundOffline) {
  const std::string commit = mock.publish({{"large/m-Q4_K_M.gguf", gguf("a")},
                                           {"MTP/m-BF16-MTP.gguf", weights("16")},
                                           {"MTP/m-Q8_0-MTP.gguf", weights("8")}});
  const fs::path model = resolve("owner/model");
  EXPECT_THAT(cached(commit), testing::ElementsAre("MTP/m-Q8_0-MTP.gguf", "large/m-Q4_K_M.gguf"));
  EXPECT_THAT(listed(), testing::ElementsAre("owner/model:Q4_K_M"));

  const size_t requests = mock.hub.requests().size();
  EXPECT_EQ(resolve("owner/model"), model);
  EXPECT_EQ(mock.hub.requests().size(), requests);
  EXPECT_THAT(hub::draft_heads_beside(model),
              testing::ElementsAre(repo / "snapshots" / commit / "MTP/m-Q8_0-MTP.gguf"));
}

TEST_F(SeparateHeads, AreKnownBeforeADownload) {
  mock.publish({{"m-Q8_0.gguf", gguf("a")}, {"mtp-m-Q8_0.gguf", gguf("blk.4.nextn.enorm.weight")}});
  const fs::path preview = hub::resolve_headers(
      "owner/model", [&] { return home.path() / "scratch"; }, progress, patience);
  EXPECT_THAT(hub::draft_heads_beside(preview),
              testing::ElementsAre(preview.parent_path() / "mtp-m-Q8_0.gguf"));
}

TEST_F(SeparateHeads, AreNotFetchedWhereTheyWouldNotBeUsed) {
  const std::string commit = mock.publish({{"m-Q4_0.gguf", gguf("blk.4.nextn.enorm.weight")},
                                           {"m-Q5_0.gguf", gguf("a", "gemma4")},
                                           {"m-Q6_K.gguf", gguf("a")},
                                           {"mtp-m-Q8_0.gguf", weights("8")}});
  pull("owner/model:Q4_0");
  pull("owner/model:Q5_0");
  resolve("owner/model:Q6_K", hub::Need::Vocabulary);
  EXPECT_THAT(cached(commit), testing::ElementsAre("m-Q4_0.gguf", "m-Q5_0.gguf", "m-Q6_K.gguf"));
}

TEST_F(SeparateHeads, ThatFailAreOnlyNotedAndComeWithTheNextPull) {
  const std::string commit =
      mock.publish({{"m-Q4_0.gguf", gguf("a")}, {"mtp-m-Q4_0.gguf", weights("4")}});
  mock.hub_fault = [](const MockRequest& request, MockReply& reply) {
    if (request.target.ends_with("mtp-m-Q4_0.gguf")) reply = {503};
  };
  const fs::path model = resolve("owner/model");
  EXPECT_THAT(progress.notes, testing::HasSubstr("going on without a draft head"));
  const size_t requests = mock.hub.requests().size();
  EXPECT_EQ(resolve("owner/model"), model);
  EXPECT_EQ(mock.hub.requests().size(), requests);

  mock.hub_fault = [](const MockRequest& request, MockReply& reply) {
    if (request.target.starts_with("/api/")) reply = {403};  // so that its name must be guessed
  };
  pull("owner/model:m-Q4_0.gguf");
  EXPECT_THAT(cached(commit), testing::ElementsAre("m-Q4_0.gguf", "mtp-m-Q4_0.gguf"));
}

TEST_F(SeparateHeads, GoWithTheLastModelThatUsesThem) {
  const std::string commit = mock.publish({{"m-Q4_0.gguf", gguf("a")},
                                           {"m-Q6_K.gguf", gguf("b")},
                                           {"m-Q8_0.gguf", gguf("c")},
                                           {"mtp-m-Q4_0.gguf", weights("4")},
                                           {"mtp-m-Q8_0.gguf", weights("8")}});
  for (const char* quant : {"Q4_0", "Q6_K", "Q8_0"}) pull(fmt::format("owner/model:{}", quant));
  hub::remove("owner/model:Q8_0");
  EXPECT_THAT(cached(commit), testing::ElementsAre("m-Q4_0.gguf", "m-Q6_K.gguf", "mtp-m-Q4_0.gguf",
                                                   "mtp-m-Q8_0.gguf"));
  EXPECT_EQ(hub::remove("owner/model:Q4_0"), gguf("a").size() + weights("4").size());
  EXPECT_THAT(cached(commit), testing::ElementsAre("m-Q6_K.gguf", "mtp-m-Q8_0.gguf"));
  hub::remove("owner/model:Q6_K");
  EXPECT_FALSE(fs::exists(repo));
}

using VisionTowers = SeparateHeads;

TEST_F(VisionTowers, AreFetchedOnceCountedAndRemovedWithTheLastModel) {
  const std::string tower = gguf("v.patch_embd.weight", "clip");
  const std::string commit = mock.publish({{"large/m-Q4_K_M.gguf", gguf("a")},
                                           {"m-Q8_0.gguf", gguf("b", "qwen4exp")},
                                           {"mmproj-F16.gguf", tower},
                                           {"mmproj-F32.gguf", weights("32")}});
  const fs::path preview = hub::resolve_headers(
      "owner/model:Q8_0", [&] { return home.path() / "scratch"; }, progress, patience);
  EXPECT_THAT(hub::vision_towers_beside(preview),
              testing::ElementsAre(preview.parent_path() / "mmproj-F16.gguf"));
  const fs::path model = resolve("owner/model");
  pull("owner/model:Q8_0");
  EXPECT_THAT(cached(commit),
              testing::ElementsAre("large/m-Q4_K_M.gguf", "m-Q8_0.gguf", "mmproj-F16.gguf"));
  EXPECT_THAT(progress.totals,
              testing::ElementsAre(gguf("a").size(), tower.size(), gguf("b", "qwen4exp").size()));
  EXPECT_THAT(hub::vision_towers_beside(model),
              testing::ElementsAre(repo / "snapshots" / commit / "mmproj-F16.gguf"));
  EXPECT_THAT(listed(), testing::ElementsAre("owner/model:Q4_K_M", "owner/model:Q8_0"));
  EXPECT_EQ(hub::list_models().at(0).size, gguf("a").size() + tower.size());

  EXPECT_EQ(hub::remove("owner/model:Q8_0"), gguf("b", "qwen4exp").size());
  EXPECT_EQ(hub::remove("owner/model:Q4_K_M"), gguf("a").size() + tower.size());
  EXPECT_FALSE(fs::exists(repo));
}

TEST_F(VisionTowers, AreNotFetchedWhereTheyWouldNotBeUsed) {
  const std::string commit = mock.publish({{"m-Q4_0.gguf", gguf("a", "gemma4")},
                                           {"m-Q6_K.gguf", gguf("a")},
                                           {"mmproj-BF16.gguf", weights("b")},
                                           {"mmproj-F16.gguf", weights("f")}});
  pull("owner/model:Q4_0");
  resolve("owner/model:Q6_K", hub::Need::Vocabulary);
  EXPECT_THAT(cached(commit), testing::ElementsAre("m-Q4_0.gguf", "m-Q6_K.gguf"));
  home.write(repo / "snapshots" / commit / "mmproj-BF16.gguf", "from another program");
  pull("owner/model:Q6_K");
  EXPECT_THAT(cached(commit), testing::Not(testing::Contains("mmproj-F16.gguf")));
}

TEST_F(VisionTowers, ComeWithTheNextPullOfACachedModelEvenWithoutAListing) {
  const std::string model = "model-UD-Q4_K_XL.gguf";
  mock.hub_fault = [](const MockRequest& request, MockReply& reply) {
    if (request.target.starts_with("/api/")) reply = {403};
  };
  for (const char* tower : {"mmproj-F16.gguf", "mmproj-model-BF16.gguf", "model.mmproj-f16.gguf"}) {
    mock.publish({{model, gguf("a")}});
    const fs::path blind = resolve("owner/model:Q4_K_XL");
    const std::string commit = mock.publish(
        {{model, gguf("a")}, {tower, weights("t")}, {"mmproj-F32.gguf", weights("32")}});
    const size_t requests = mock.hub.requests().size();
    EXPECT_EQ(resolve("owner/model:Q4_K_XL"), blind);
    EXPECT_EQ(mock.hub.requests().size(), requests);
    pull("owner/model:Q4_K_XL");
    EXPECT_THAT(hub::vision_towers_beside(resolve("owner/model:Q4_K_XL")),
                testing::ElementsAre(repo / "snapshots" / commit / tower));
    hub::remove("owner/model");
  }
}

TEST_F(VisionTowers, OfAFolderBringTheirSettingsButAnOlderCopyAsksForNone) {
  folder_model["preprocessor_config.json"] = "{}";
  const std::string commit = mock.publish(folder_model);
  const fs::path folder = resolve("owner/model");
  EXPECT_TRUE(fs::remove(folder / "preprocessor_config.json"));
  EXPECT_TRUE(fs::remove(repo / ".no_exist" / commit / "processor_config.json"));
  const size_t requests = mock.hub.requests().size();
  EXPECT_EQ(resolve("owner/model"), folder);
  EXPECT_EQ(mock.hub.requests().size(), requests);
}

TEST_F(VisionTowers, AreFoundInOllamasStore) {
  const fs::path store = home.path() / ".ollama/models";
  const auto layer = [&](const std::string& type, const std::string& content) {
    home.write(store / "blobs" / ("sha256-" + sha256(content)), content);
    return fmt::format(
        R"({{"mediaType": "application/vnd.ollama.image.{}", "digest": "sha256:{}"}})", type,
        sha256(content));
  };
  const fs::path library = store / "manifests/registry.ollama.ai/library";
  home.write(library / "blind/1b", fmt::format(R"({{"layers": [{}]}})", layer("model", "other")));
  home.write(library / "seeing/1b",
             fmt::format(R"({{"layers": [{}, {}]}})", layer("model", "weights"),
                         layer("projector", "tower")));
  EXPECT_THAT(hub::vision_towers_beside(resolve("seeing:1b")),
              testing::ElementsAre(store / "blobs" / ("sha256-" + sha256("tower"))));
  EXPECT_THAT(hub::vision_towers_beside(resolve("blind:1b")), testing::IsEmpty());
  EXPECT_EQ(hub::find_in_ollama("seeing:1b")->size, 12);
}

}  // namespace
}  // namespace hearth::test
