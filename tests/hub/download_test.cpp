#include <sys/resource.h>

#include <csignal>
#include <thread>

#include "base/file_lock.h"
#include "hub/fixture.h"

namespace hearth::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class Download : public HubTest {
 protected:
  void expect_weights(const fs::path& folder) {
    EXPECT_TRUE(content_of(folder / "model.safetensors") == weights("w"));
  }

  /// The Range of each request to the storage host, or "" for none.
  std::vector<std::string> ranges() const {
    std::vector<std::string> result;
    for (MockRequest& request : mock.storage.requests()) result.push_back(request.headers["range"]);
    return result;
  }

  void leave_partial(const std::string& content) { home.write(partial, content); }

  void refuse_listing(const MockReply& refusal) {
    mock.hub_fault = [refusal](const MockRequest& request, MockReply& reply) {
      if (request.target.starts_with("/api/")) reply = refusal;
    };
  }

  void replace_header(const std::string& name, const std::string& value) {
    mock.hub_fault = [=](const MockRequest&, MockReply& reply) {
      if (reply.headers.contains(name)) reply.headers[name] = value;
    };
  }

  void publish_shards(const std::string& second_name) {
    folder_model.erase("model.safetensors");
    folder_model["model-1.safetensors"] = weights("1");
    folder_model["model-2.safetensors"] = weights("2");
    folder_model["model.safetensors.index.json"] = fmt::format(
        R"({{"weight_map": {{"a": "model-1.safetensors", "b": "{0}", "c": "{0}"}}}})", second_name);
    mock.publish(folder_model);
  }

  const std::string commit = mock.publish(folder_model);
  const fs::path partial = repo / "blobs" / (sha256(weights("w")) + ".incomplete");
};

TEST_F(Download, WritesTheLayoutOfHuggingfaceHub) {
  const fs::path folder = resolve("owner/model");
  EXPECT_EQ(folder, repo / "snapshots" / commit);
  expect_weights(folder);
  EXPECT_EQ(content_of(repo / "refs/main"), commit);
  // From `echo hello | git hash-object --stdin`.
  EXPECT_EQ(fs::read_symlink(folder / "tokenizer.json"),
            "../../blobs/ce013625030ba8dba906f756967f9e9ca394464a");
  EXPECT_TRUE(fs::exists(repo / ".no_exist" / commit / "chat_template.jinja"));
  EXPECT_TRUE(fs::exists(locks / (sha256(weights("w")) + ".lock")));

  uint64_t total = 0;
  for (const auto& [path, content] : folder_model) total += content.size();
  EXPECT_THAT(progress.totals, ElementsAre(total));
  EXPECT_EQ(progress.done, total);
}

TEST_F(Download, CachedModelMakesNoRequest) {
  const fs::path folder = resolve("owner/model");
  const size_t requests = mock.hub.requests().size();
  mock.publish({});
  for (const char* name : {"owner/model", "Owner/MODEL/", "https://huggingface.co/owner/model"}) {
    EXPECT_EQ(resolve(name), folder);
  }
  EXPECT_EQ(mock.hub.requests().size(), requests);
}

TEST_F(Download, PullTakesTheNewestCommitAndReusesBlobs) {
  pull("owner/model");
  folder_model["config.json"] = "{}";
  const std::string newer = mock.publish(folder_model);
  EXPECT_EQ(pull("owner/model").filename(), newer);
  EXPECT_EQ(resolve("owner/model").filename(), newer);
  EXPECT_EQ(ranges().size(), 1);
}

TEST_F(Download, PullReplacesATruncatedBlob) {
  fs::resize_file(pull("owner/model") / "model.safetensors", 10);
  expect_weights(pull("owner/model"));
}

TEST_F(Download, FetchesOnlyWhatIsRead) {
  for (const char* extra : {"pytorch_model.bin", "onnx/model.onnx", "consolidated.safetensors"}) {
    folder_model[extra] = extra;
  }
  publish_shards("model-2.safetensors");
  EXPECT_THAT(hub::files_under(resolve("owner/model", hub::Need::Vocabulary)),
              ElementsAre("config.json", "tokenizer.json", "tokenizer_config.json"));
  EXPECT_THAT(listed(), IsEmpty());
  EXPECT_THAT(
      hub::files_under(resolve("owner/model")),
      ElementsAre("config.json", "model-1.safetensors", "model-2.safetensors",
                  "model.safetensors.index.json", "tokenizer.json", "tokenizer_config.json"));
}

TEST_F(Download, FetchesHowAModelOfEmbeddingsPools) {
  for (const char* path :
       {"modules.json", "1_Pooling/config.json", "sentence_bert_config.json", "vocab.txt"})
    folder_model[path] = path;
  mock.publish(folder_model);
  const fs::path folder = resolve("owner/model");
  EXPECT_THAT(
      hub::files_under(folder),
      ElementsAre("1_Pooling/config.json", "config.json", "model.safetensors", "modules.json",
                  "sentence_bert_config.json", "tokenizer.json", "tokenizer_config.json"));
  EXPECT_EQ(content_of(folder / "1_Pooling/config.json"), "1_Pooling/config.json");
}

TEST_F(Download, FetchesASingleShardAndNoOtherCopyOfTheWeights) {
  const std::string shard = "model.safetensors-00001-of-00001.safetensors";
  folder_model.erase("model.safetensors");
  folder_model["model.safetensors.index.json"] = R"({"weight_map": {"a": ")" + shard + R"("}})";
  for (const std::string path :
       {shard.c_str(), "original/model.safetensors", "original/config.json", "metal/model.bin",
        "tokenizer.model", "chat_template.jinja"}) {
    folder_model[path] = weights(path);
  }
  mock.publish(folder_model);
  EXPECT_THAT(
      hub::files_under(resolve("owner/model"), 2),
      ElementsAre("chat_template.jinja", "config.json", shard, "model.safetensors.index.json",
                  "tokenizer.json", "tokenizer_config.json"));
  EXPECT_THAT(listed(), ElementsAre("owner/model"));
}

TEST_F(Download, StaysAtOneCommitWhileTheBranchMoves) {
  mock.hub_fault = [&](const MockRequest&, MockReply&) {
    mock.publish({{"model.safetensors", weights("newer")}});
  };
  expect_weights(resolve("owner/model"));
}

TEST_F(Download, TakesNoUnfinishedRefForABranch) {
  const fs::path refs = resolve("owner/model").parent_path().parent_path() / "refs";
  fs::rename(refs / "main", refs / "main.1234567-1.incomplete");
  EXPECT_THAT(listed(), ElementsAre("owner/model"));
}

TEST_F(Download, KeepsBranchesApart) {
  folder_model["model.safetensors"] = weights("early");
  const std::string early = mock.publish(folder_model, "step1");
  EXPECT_EQ(resolve("https://huggingface.co/owner/model/tree/step1").filename(), early);
  EXPECT_EQ(resolve("owner/model").filename(), commit);
  EXPECT_THAT(listed(), ElementsAre("owner/model", "owner/model@step1"));
  EXPECT_ERROR(resolve("owner/model@nope"), "no branch, tag or commit 'nope'");
}

TEST_F(Download, CompletesAnotherProgramsSnapshotAtItsOwnCommit) {
  const fs::path folder = resolve("owner/model");
  fs::remove(fs::canonical(folder / "tokenizer_config.json"));
  fs::remove(folder / "tokenizer_config.json");
  mock.publish({});
  const size_t requests = mock.hub.requests().size();
  {
    const ScopedEnv offline("HF_HUB_OFFLINE", "1");
    EXPECT_EQ(resolve("owner/model"), folder);
    EXPECT_EQ(mock.hub.requests().size(), requests);
  }
  mock.hub_fault = [](const MockRequest&, MockReply& reply) { reply = {503}; };
  EXPECT_EQ(resolve("owner/model"), folder);
  EXPECT_EQ(mock.hub.requests().size(), requests + 1);

  mock.hub_fault = [](const MockRequest&, MockReply&) {};
  EXPECT_EQ(resolve("owner/model"), folder);
  EXPECT_TRUE(fs::exists(folder / "tokenizer_config.json"));
}

TEST_F(Download, BelievesTheListingThatHuggingfaceHubCached) {
  resolve("owner/model");
  fs::remove_all(repo / ".no_exist");
  home.write(repo / "trees" / (commit + ".json"), R"({"files": {"config.json": {"size": 1}}})");
  const size_t requests = mock.hub.requests().size();
  resolve("owner/model");
  EXPECT_EQ(mock.hub.requests().size(), requests);
}

TEST_F(Download, ResumesAfterEveryCutWhileItGetsFurther) {
  patience.retries = 1;
  mock.storage_fault = [](const MockRequest&, MockReply& reply) { reply.cut_after = 15'000; };
  expect_weights(resolve("owner/model"));
  EXPECT_THAT(ranges(), ElementsAre("", "bytes=15000-", "bytes=30000-", "bytes=45000-"));
}

TEST_F(Download, StartsAgainWhenTheRangeIsIgnoredOrWrong) {
  const std::vector<MockReply> replies{
      {200, {}, weights("w")}, {206, {{"Content-Range", "bytes 7-49999/50000"}}, "wrong"}, {416}};
  for (const MockReply& answer : replies) {
    fs::remove_all(repo);
    leave_partial(weights("w", 20'000));
    mock.storage_fault = [&](const MockRequest& request, MockReply& reply) {
      if (request.headers.contains("range")) reply = answer;
    };
    expect_weights(resolve("owner/model"));
  }
}

TEST_F(Download, GivesUpOnAServerThatNeverGetsFurther) {
  mock.storage_fault = [](const MockRequest&, MockReply& reply) {
    reply = {.body = weights("w"), .cut_after = 100};
  };
  EXPECT_ERROR(resolve("owner/model"), "lost the connection");
  EXPECT_EQ(ranges().size(), 6);
  EXPECT_THAT(progress.notes, Not(HasSubstr("secret")));
}

TEST_F(Download, UsesAWholePartialFileAndDropsAnOverlongOne) {
  leave_partial(weights("w"));
  expect_weights(resolve("owner/model"));
  EXPECT_THAT(ranges(), IsEmpty());
  fs::remove_all(repo);
  leave_partial(weights("w") + "x");
  expect_weights(resolve("owner/model"));
}

TEST_F(Download, RetriesAfterSilence) {
  patience.silence = 200ms;
  mock.storage_fault = [](const MockRequest& request, MockReply& reply) {
    if (request.headers.contains("range")) return;
    reply.cut_after = 1000;
    reply.stall = true;
  };
  expect_weights(resolve("owner/model"));
  EXPECT_THAT(progress.notes, HasSubstr("no answer"));
}

TEST_F(Download, DeletesWhatFailsItsChecksum) {
  leave_partial(weights("corrupt", 100));
  EXPECT_ERROR(resolve("owner/model"), "model.safetensors of owner/model does not match");
  EXPECT_FALSE(fs::exists(partial));

  mock.storage_fault = [](const MockRequest&, MockReply& reply) { reply.body += "more"; };
  EXPECT_ERROR(resolve("owner/model"), "longer than announced");
  EXPECT_FALSE(fs::exists(partial));

  fs::remove_all(repo);
  mock.hub_fault = [](const MockRequest&, MockReply& reply) {
    if (reply.body == "hello\n") reply.body = "jello\n";
  };
  EXPECT_ERROR(resolve("owner/model"), "tokenizer.json of owner/model does not match");
}

TEST_F(Download, TakesTheChecksumFromTheListingIfTheEtagIsNone) {
  replace_header("X-Linked-Etag", "opaque");
  leave_partial(weights("corrupt", 100));
  EXPECT_ERROR(resolve("owner/model"), "does not match its checksum");
}

TEST_F(Download, RetriesABusyHub) {
  std::vector<int> statuses{429, 503, 500, 408, 502};
  mock.hub_fault = [&](const MockRequest&, MockReply& reply) {
    if (statuses.empty()) return;
    reply = {statuses.back()};
    statuses.pop_back();
  };
  expect_weights(resolve("owner/model"));
  statuses.assign(6, 503);
  EXPECT_ERROR(pull("owner/model"), "(HTTP 503); try again later");
}

TEST_F(Download, WaitsAsLongAsTheHubAsksWithinReason) {
  MockReply busy{429, {{"RateLimit", R"("api";r=0;t=55)"}}};
  mock.hub_fault = [&](const MockRequest&, MockReply& reply) { reply = busy; };
  progress.should_stop = [&] { return !progress.notes.empty(); };
  EXPECT_THROW(resolve("owner/model"), Cancelled);
  EXPECT_THAT(progress.notes, HasSubstr("trying again in 56 s"));

  progress.notes.clear();
  busy.headers = {{"Retry-After", "86400"}};
  EXPECT_ERROR(resolve("owner/model"), "too many requests");
}

TEST_F(Download, CancellingLeavesNothingThatLooksFinished) {
  mock.storage_fault = [](const MockRequest&, MockReply& reply) {
    reply.cut_after = 30'000;
    reply.stall = true;
  };
  progress.should_stop = [&] { return hub::size_of(partial) == 30'000; };
  EXPECT_THROW(resolve("owner/model"), Cancelled);
  EXPECT_THAT(hub::files_under(repo / "snapshots"), IsEmpty());
  EXPECT_FALSE(fs::exists(repo / "refs"));
  EXPECT_THAT(listed(), ElementsAre("owner/model:partial!"));
  EXPECT_ERROR(resolve("owner/model:partial"), "unfinished download");

  progress.should_stop = [] { return false; };
  expect_weights(resolve("owner/model"));
  EXPECT_THAT(ranges(), ElementsAre("", "bytes=30000-"));
  EXPECT_THAT(listed(), ElementsAre("owner/model"));
}

TEST_F(Download, TwoAtOnceFetchEachFileOnce) {
  RecordedProgress second;
  std::atomic<bool> second_waits = false;
  second.on_note = [&](std::string_view line) { second_waits = line.starts_with("waiting"); };
  std::thread other;
  fs::path other_folder;
  mock.storage_fault = [&](const MockRequest&, MockReply&) {
    if (other.joinable()) return;
    other = std::thread([&] { other_folder = hub::pull("owner/model", second, patience); });
    for (int i = 0; i < 5000 && !second_waits; ++i) std::this_thread::sleep_for(1ms);
  };
  const fs::path folder = resolve("owner/model");
  other.join();
  EXPECT_TRUE(second_waits);
  EXPECT_EQ(other_folder, folder);
  expect_weights(folder);
  EXPECT_EQ(ranges().size(), 1);
}

TEST_F(Download, WaitingForALockCanBeCancelled) {
  FileLock lock(home.write(locks / (sha256(weights("w")) + ".lock"), ""));
  ASSERT_TRUE(lock.try_lock());
  progress.should_stop = [&] { return progress.notes.find("waiting") != std::string::npos; };
  EXPECT_THROW(resolve("owner/model"), Cancelled);
  EXPECT_THAT(ranges(), IsEmpty());
}

TEST_F(Download, ChecksFreeSpaceBeforeWritingAnything) {
  if (free_disk_space(cache) > 9'000'000'000'000) GTEST_SKIP() << "this disk is too large";
  replace_header("X-Linked-Size", "9000000000000");
  EXPECT_ERROR(resolve("owner/model"), "owner/model needs 9.0 TB");
  EXPECT_FALSE(fs::exists(cache));
}

TEST_F(Download, KeepsWhatWasWrittenWhenTheDiskRefusesMore) {
  rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{10'000, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &small);
  std::string message;
  try {
    resolve("owner/model");
  } catch (const Error& error) {
    message = error.what();
  }
  ::setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_THAT(message, HasSubstr("cannot write " + partial.string()));
  expect_weights(resolve("owner/model"));
  EXPECT_THAT(ranges(), ElementsAre("", "bytes=10000-"));
}

TEST_F(Download, SendsTheTokenOnlyToTheHub) {
  home.write(".cache/huggingface/token", "\xEF\xBB\xBFhf_from_file\r\n");
  resolve("owner/model");
  for (MockRequest& request : mock.hub.requests()) {
    EXPECT_EQ(request.headers["authorization"], "Bearer hf_from_file");
  }
  EXPECT_FALSE(mock.storage.requests().at(0).headers.contains("authorization"));

  const ScopedEnv token("HF_TOKEN", "hf_from_variable");
  pull("owner/model");
  EXPECT_EQ(mock.hub.requests().back().headers["authorization"], "Bearer hf_from_variable");

  const ScopedEnv broken("HF_TOKEN", "hf_secret\nX-Other: 1");
  EXPECT_THAT([&] { pull("owner/model"); },
              ::testing::ThrowsMessage<Error>(Not(HasSubstr("hf_secret"))));
}

TEST_F(Download, FollowsARenamedRepositoryButNotForever) {
  mock.hub_fault = [](const MockRequest& request, MockReply& reply) {
    if (request.target.starts_with("/older/")) {
      reply = {307, {{"Location", "/owner/" + request.target.substr(7)}}, "moved"};
    }
    if (request.target.starts_with("/loop/")) reply = {302, {{"Location", request.target}}};
  };
  expect_weights(resolve("older/model"));
  EXPECT_ERROR(resolve("loop/model"), "redirects never end");
}

TEST_F(Download, GoesThroughAProxy) {
  const MockServer proxy([&](MockRequest request) {
    const bool to_hub = request.target.starts_with(mock.hub.url() + "/");
    request.target.erase(0, (to_hub ? mock.hub : mock.storage).url().size());
    return to_hub ? mock.answer_as_hub(request) : mock.answer_as_storage(request);
  });
  const ScopedEnv variable("http_proxy", proxy.url());
  expect_weights(resolve("owner/model"));
  EXPECT_THAT(mock.hub.requests(), IsEmpty());
}

TEST_F(Download, HonoursTheCacheVariables) {
  const ScopedEnv hf_home("HF_HOME", "~/first");
  EXPECT_EQ(resolve("owner/model"),
            home.path() / "first/hub/models--owner--model/snapshots" / commit);
  const ScopedEnv hub_cache("HF_HUB_CACHE", home.path() / "second");
  EXPECT_EQ(resolve("owner/model"), home.path() / "second/models--owner--model/snapshots" / commit);
}

TEST_F(Download, ExplainsARefusal) {
  EXPECT_ERROR(resolve("owner/modle"), "check the spelling, or if it is private, set HF_TOKEN");
  mock.hub_fault = [](const MockRequest&, MockReply& reply) {
    reply = {401, {{"X-Error-Code", "GatedRepo"}}};
  };
  EXPECT_ERROR(resolve("owner/model"), "owner/model is gated; ask for access");
  mock.hub_fault = [](const MockRequest&, MockReply& reply) { reply = {404}; };
  EXPECT_ERROR(resolve("owner/model"), "owner/model was not found");
  mock.hub_fault = [](const MockRequest&, MockReply& reply) { reply = {.body = "<html>Log in"}; };
  EXPECT_ERROR(resolve("owner/model"), "names no commit");
  EXPECT_FALSE(fs::exists(cache));
}

TEST_F(Download, ExplainsABadConnection) {
  {
    const ScopedEnv endpoint("HF_ENDPOINT", "https" + mock.hub.url().substr(4));
    EXPECT_ERROR(resolve("owner/model"), "cannot set up TLS with 127.0.0.1");
    const MockServer proxy([](const MockRequest&) { return MockReply{407}; });
    const ScopedEnv variable("https_proxy", proxy.url());
    EXPECT_ERROR(resolve("owner/model"), "the proxy refuses");
  }
  {
    const std::string stopped = MockServer({}).url();
    const ScopedEnv endpoint("HF_ENDPOINT", stopped);
    EXPECT_ERROR(resolve("owner/model"), "cannot reach 127.0.0.1");
  }
  EXPECT_THAT(progress.notes, IsEmpty()) << "none of these is worth a retry";
  const ScopedEnv offline("HF_HUB_OFFLINE", "True");
  EXPECT_ERROR(resolve("owner/model"), "HF_HUB_OFFLINE is set");
  EXPECT_ERROR(pull("owner/model"), "HF_HUB_OFFLINE is set");
}

TEST_F(Download, RefusesNamesThatWouldLeaveTheCache) {
  replace_header("X-Repo-Commit", "../../../outside");
  EXPECT_ERROR(resolve("owner/model"), "wrong commit");
  mock.hub_fault = [](const MockRequest& request, MockReply& reply) {
    reply.headers["X-Linked-Etag"] = "../../../outside";
    if (request.target.starts_with("/api/")) reply = {404};
  };
  EXPECT_ERROR(resolve("owner/model"), "no valid size and etag");
  mock.hub_fault = [](const MockRequest&, MockReply&) {};
  publish_shards("../../../outside.safetensors");
  EXPECT_ERROR(resolve("owner/model"), "cannot be a shard");
  EXPECT_THAT(hub::files_under(home.path()), IsEmpty());
}

TEST_F(Download, NamesWhatARepositoryLacksBeforeFetchingWeights) {
  publish_shards("model-3.safetensors");
  EXPECT_ERROR(resolve("owner/model"), "lacks model-3.safetensors");
  folder_model.erase("tokenizer.json");
  mock.publish(folder_model);
  EXPECT_ERROR(resolve("owner/model"), "lacks tokenizer.json");
  EXPECT_ERROR(resolve("owner/model:Q8_0"), "leave out ':Q8_0'");
  mock.publish({{"config.json", "{}"}, {"pytorch_model.bin", "x"}});
  EXPECT_ERROR(resolve("owner/model"), "neither a GGUF model nor model.safetensors");
  EXPECT_THAT(ranges(), IsEmpty());
}

TEST_F(Download, ChoosesAGgufFromAPagedListing) {
  mock.publish({{"README.md", "x"},
                {"config.json", "{}"},
                {"mmproj-Q4_K_M.gguf", weights("p")},
                {"mtp-m-Q4_K_M.gguf", weights("d")},
                {"z my model-Q4_K_M.gguf", weights("4")},
                {"z my model-Q8_0.gguf", weights("8")}});
  EXPECT_EQ(resolve("owner/model").filename(), "z my model-Q4_K_M.gguf");
  EXPECT_THAT(progress.notes, HasSubstr("chose Q4_K_M"));
  EXPECT_TRUE(content_of(resolve("hf.co/owner/model:q8_0")) == weights("8"));
  EXPECT_ERROR(resolve("owner/model:Q4_K"), "has no 'Q4_K'; choose one of Q4_K_M, Q8_0");
}

TEST_F(Download, FetchesOnlyTheModelFromAmongProjectorsAndDrafters) {
  MockHub::Files files;
  for (const char* path :
       {"m-BF16.gguf", "m-MXFP4_MOE.gguf", "m-UD-IQ2_XXS.gguf", "m-UD-Q4_K_XL.gguf",
        "mmproj-F16.gguf", "mtp-m-Q8_0.gguf", "MTP/m-Q8_0-MTP.gguf"}) {
    files[path] = weights(path);
  }
  mock.publish(files);
  EXPECT_THAT(hub::files_under(resolve("owner/model").parent_path(), 2),
              ElementsAre("m-UD-Q4_K_XL.gguf"));
  EXPECT_EQ(resolve("owner/model:UD-IQ2_XXS"), resolve("owner/model:iq2_xxs"));
  EXPECT_EQ(resolve("owner/model:MXFP4_MOE").filename(), "m-MXFP4_MOE.gguf");
  EXPECT_ERROR(resolve("owner/model:Q8_0"), "choose one of BF16, MXFP4_MOE, IQ2_XXS, Q4_K_XL");
  EXPECT_EQ(ranges().size(), 3);
}

TEST_F(Download, GuessesTheNamesOfNewerQuantizations) {
  refuse_listing({403});
  mock.publish({{"model-mxfp4.gguf", weights("x")}, {"model-UD-Q4_K_XL.gguf", weights("u")}});
  EXPECT_EQ(pull("owner/model").filename(), "model-mxfp4.gguf");
  for (const char* name : {"owner/model:Q4_K_XL", "owner/model:UD-Q4_K_XL"}) {
    EXPECT_EQ(pull(name).filename(), "model-UD-Q4_K_XL.gguf");
  }
}

TEST_F(Download, FetchesEveryPartOfASplitGguf) {
  mock.publish({{"Q8_0/m-Q8_0-00001-of-00002.gguf", weights("1")},
                {"Q8_0/m-Q8_0-00002-of-00002.gguf", weights("2")}});
  const fs::path first = resolve("owner/model", hub::Need::Vocabulary);
  EXPECT_THAT(hub::files_under(first.parent_path()), ElementsAre("m-Q8_0-00001-of-00002.gguf"));
  EXPECT_THAT(listed(), ElementsAre("owner/model:Q8_0!"));
  EXPECT_EQ(resolve("owner/model"), first);
  EXPECT_TRUE(content_of(first.parent_path() / "m-Q8_0-00002-of-00002.gguf") == weights("2"));
  EXPECT_EQ(ranges().size(), 2);
}

TEST_F(Download, WorksWithoutTheListing) {
  for (const MockReply& refusal : std::vector<MockReply>{{403}, {503}, {.body = "<html>"}}) {
    fs::remove_all(repo);
    refuse_listing(refusal);
    mock.publish(folder_model);
    expect_weights(pull("owner/model"));
    mock.publish({{"model.Q8_0.gguf", weights("8")}, {"odd.gguf", weights("o")}});
    EXPECT_EQ(pull("owner/model").filename(), "model.Q8_0.gguf");
    EXPECT_EQ(pull("hf.co/owner/model/blob/main/odd.gguf").filename(), "odd.gguf");
    EXPECT_ERROR(pull("owner/model:Q6_K"), "name the file");
  }
}

}  // namespace
}  // namespace hearth::test
