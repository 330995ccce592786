#include "server/library/library.h"

#include "formats/gguf.h"
#include "server/library/fixture.h"
#include "server/library/hub_name.h"
#include "server/library/suggestions.h"
#include "support/loaded_model.h"

namespace hearth::test {
namespace {

class ModelLibrary : public HubTest {
 protected:
  ModelLibrary() {
    MockHub::Files files = files_of(TinyModel("llama"));
    files["m-F32.gguf"] = read_file(own, 10'000'000);
    files["m-Q8_0.gguf"] = "no model";
    mock.publish(files);
  }

  std::vector<std::string> names() {
    std::vector<std::string> found;
    for (const server::InstalledModel& model : library.installed()) {
      if (model.path.string().starts_with(home.path().string())) found.push_back(model.name);
    }
    return found;
  }
  std::string name_found_by(const std::string& name) {
    return library.find(name).value_or(server::InstalledModel{}).name;
  }
  int status_of_removing(const std::string& name) {
    return refusal_status([&] { library.remove(library.find(name).value()); });
  }

  const fs::path own = converted(TinyModel("qwen3").write(home.path() / "own"), "f32");
  server::Library library;
};

TEST_F(ModelLibrary, DescribesEachModelOrItsProblem) {
  for (const char* name : {"owner/model", "owner/model:F32", "owner/model:Q8_0"}) pull(name);
  EXPECT_THAT(names(),
              testing::UnorderedElementsAre("owner/model", "owner/model:F32", "owner/model:Q8_0"));
  const server::InstalledModel good = library.find("owner/model:F32").value();
  EXPECT_EQ(good.card.value().architecture, "qwen3");
  EXPECT_EQ(good.card.value().context, good.card.value().trained_context);
  EXPECT_EQ(good.bytes, fs::file_size(own));
  EXPECT_TRUE(good.complete && good.removable && good.problem.empty());
  const server::InstalledModel bad = library.find("owner/model:Q8_0").value();
  EXPECT_FALSE(bad.card);
  EXPECT_THAT(bad.problem, testing::HasSubstr("GGUF"));
}

TEST_F(ModelLibrary, GivesNoCardToAModelOfEmbeddings) {
  mock.publish(files_of(TinyModel("bert")));
  pull("owner/model");
  const server::InstalledModel model = library.find("owner/model").value();
  EXPECT_FALSE(model.card);
  EXPECT_THAT(model.problem, testing::HasSubstr("embed"));
}

TEST_F(ModelLibrary, FindsAModelByItsNamesAndNeverByItsPath) {
  const fs::path path = pull("owner/model:F32");
  for (const char* name : {"OWNER/model:f32", "owner/model:F32:latest", "hf.co/owner/model:F32",
                           "hf.co/owner/model:latest", "owner/model:m-F32.gguf"})
    EXPECT_EQ(name_found_by(name), "owner/model:F32") << name;
  library.add("own", own);
  for (const std::string& name :
       std::vector<std::string>{path, own, "", ":latest", "owner/model:Q8_0", "claude-x"})
    EXPECT_EQ(name_found_by(name), "") << name;
}

TEST_F(ModelLibrary, ListsAnAddedModelOnce) {
  library.add("mine", pull("owner/model:F32"));
  EXPECT_THAT(names(), testing::ElementsAre("mine"));
  EXPECT_EQ(name_found_by("Mine:latest"), "mine");
  EXPECT_EQ(library.find("owner/model:F32").value().card.value().name, "mine");
  EXPECT_EQ(library.remove(library.find("mine").value()), fs::file_size(own));
  EXPECT_THAT(names(), testing::IsEmpty());
}

TEST_F(ModelLibrary, ReadsAHeaderAgainOnlyWhenItsFileHasChanged) {
  library.add("own", own);
  EXPECT_TRUE(library.find("own").value().card);
  const fs::file_time_type written = fs::last_write_time(own);
  home.write(own, std::string(fs::file_size(own), 'x'));
  fs::last_write_time(own, written);
  EXPECT_TRUE(library.find("own").value().card);
  fs::last_write_time(own, written + 1s);
  EXPECT_FALSE(library.find("own").value().card);
}

TEST_F(ModelLibrary, NoticesTheArrivalOfAFileThatAHeaderNames) {
  Gguf model = read_gguf(TinyModel("deepseek41").write(home.path() / "whole"));
  model.metadata.set_string("deepseek41.engram.file", "tables.gguf");
  const StoredTensor table = model.tensors.extract("per_layer_token_embd.weight").mapped();
  const TensorTable tables{{"blk.1.engram_embd.weight", table},
                           {"blk.3.engram_embd.weight", table}};
  write_gguf(home.path() / "apart.gguf", model.metadata, model.tensors);
  library.add("apart", home.path() / "apart.gguf");
  EXPECT_THAT(library.find("apart").value().problem, testing::HasSubstr("tables.gguf"));
  write_gguf(home.path() / "tables.gguf", Metadata(), tables);
  EXPECT_EQ(library.find("apart").value().problem, "");
}

TEST_F(ModelLibrary, RemovesAFolderModelWithoutItsNeighbours) {
  pull("owner/model");
  pull("owner/model:F32");
  EXPECT_EQ(status_of_removing("owner/model"), 200);
  EXPECT_THAT(names(), testing::ElementsAre("owner/model:F32"));
  EXPECT_EQ(hub::names_in(repo / "blobs").size(), 1);
  const server::InstalledModel last = library.find("owner/model:F32").value();
  library.remove(last);
  EXPECT_FALSE(fs::exists(repo));
  EXPECT_EQ(refusal_status([&] { library.remove(last); }), 404);
}

TEST_F(ModelLibrary, RemovesNothingOutsideTheCache) {
  library.add("own", own);
  const fs::path theirs = home.write(".lmstudio/models/a/b/m-Q8_0.gguf", "theirs");
  EXPECT_EQ(status_of_removing("own"), 403);
  EXPECT_EQ(status_of_removing("a/b/m-Q8_0"), 403);

  const fs::path snapshot = pull("owner/model:F32").parent_path();
  fs::create_symlink(own, snapshot / "m-F16.gguf");
  EXPECT_EQ(status_of_removing("owner/model:F16"), 200);
  fs::create_directory_symlink(theirs.parent_path(), snapshot / "linked");
  EXPECT_EQ(status_of_removing("owner/model:F32"), 409);
  EXPECT_TRUE(fs::exists(own) && fs::exists(theirs));
}

TEST_F(ModelLibrary, ListsOnlyTheRemainsThatNoDownloadCanResume) {
  mock.storage_fault = [](const MockRequest&, MockReply& reply) { reply.cut_after = 1000; };
  progress.should_stop = [&] { return progress.done > 0; };
  EXPECT_THROW(pull("owner/model:F32"), Cancelled);
  EXPECT_THAT(names(), testing::IsEmpty());
  fs::remove_all(repo / "hearth-downloads");
  EXPECT_FALSE(library.find("owner/model:partial").value().complete);
  EXPECT_EQ(status_of_removing("owner/model:partial"), 200);
  EXPECT_FALSE(fs::exists(repo));
}

TEST(SuggestedModels, HaveHubNamesAndGrow) {
  const std::span<const server::Suggestion> models = server::suggested_models();
  EXPECT_TRUE(std::ranges::is_sorted(models, {}, &server::Suggestion::bytes));
  for (const server::Suggestion& model : models)
    EXPECT_EQ(server::require_hub_name(model.name).str(), model.name);
}

}  // namespace
}  // namespace hearth::test
