#include "server/library/downloads.h"

#include <future>

#include "base/file_lock.h"
#include "hub/remove.h"
#include "server/library/fixture.h"
#include "support/eventually.h"

namespace hearth::test {
namespace {

using server::Download;
using server::Downloads;

class DownloadQueue : public HubTest {
 protected:
  using State = Download::State;
  static constexpr const char* q8 = "owner/model:Q8_0";
  static constexpr const char* q4 = "owner/model:Q4_K_M";

  DownloadQueue() {
    mock.publish({{"m-Q8_0.gguf", weights("8")},
                  {"m-Q4_K_M.gguf", weights("4")},
                  {"m-F16-00001-of-00002.gguf", weights("a", 10'000)},
                  {"m-F16-00002-of-00002.gguf", weights("b")}});
    mock.storage_fault = [this](const MockRequest&, MockReply& reply) {
      if (corrupts) reply.body[0] ^= 1;
      if (!stalls || reply.body.size() <= 20'000) return;
      reply.cut_after = 20'000;
      reply.stall = true;
    };
  }

  Download shown(const std::string& name) {
    const std::vector<Download> all = downloads->list();
    const auto found = std::ranges::find(all, name, &Download::name);
    return found == all.end() ? Download{} : *found;
  }
  Download finished(const std::string& name) {
    return downloads->follow(downloads->start(name), {}, [](const Download&) {});
  }
  void start_and_stall(const std::string& name, uint64_t done = 20'000) {
    stalls = true;
    downloads->start(name);
    ASSERT_TRUE(eventually([&] { return shown(name).done == done; }));
    stalls = false;
  }
  std::vector<std::string> blobs() const { return hub::names_in(repo / "blobs"); }

  std::atomic<bool> stalls = false, corrupts = false;
  std::optional<Downloads> downloads{patience};
};

TEST_F(DownloadQueue, FetchesAModelAndKeepsTheTokenFromTheStorageHost) {
  const ScopedEnv token("HF_TOKEN", "secret");
  const Download ended = finished(q8);
  EXPECT_EQ(ended.state, State::Done);
  EXPECT_EQ(ended.done, 50'000);
  EXPECT_EQ(ended.total, 50'000);
  EXPECT_THAT(listed(), testing::ElementsAre(q8));
  EXPECT_EQ(mock.hub.requests().at(0).headers.at("authorization"), "Bearer secret");
  EXPECT_FALSE(mock.storage.requests().at(0).headers.contains("authorization"));
  downloads.emplace(patience);
  EXPECT_THAT(downloads->list(), testing::IsEmpty());
}

TEST_F(DownloadQueue, TakesANameAsItIsPasted) {
  start_and_stall(q8);
  for (const char* text : {" owner/model:Q8_0\n", "owner / model : q8_0", "hf.co/owner/model:Q8_0"})
    EXPECT_EQ(downloads->start(text), q8) << text;
  EXPECT_EQ(downloads->list().size(), 1);
  EXPECT_EQ(shown(q8).state, State::Running);
  EXPECT_EQ(downloads->start(mock.hub.url() + "/owner/model/blob/main/m-Q4_K_M.gguf?download=true"),
            "owner/model:m-Q4_K_M.gguf");
  EXPECT_EQ(downloads->start("owner/model:latest"), "owner/model");
}

TEST_F(DownloadQueue, RefusesWhatIsNoHubName) {
  for (const std::string& text : std::vector<std::string>{
           "", "model", "/tmp/m.gguf", "../owner/model", "owner/model:../x", "owner/model:partial",
           "two words/model", "hf.co/owner/model/blob/main/%FF.gguf",
           mock.storage.url() + "/owner/model"})
    EXPECT_EQ(refusal_status([&] { downloads->start(text); }), 400) << text;
  EXPECT_EQ(refusal_status([&] { downloads->pause(q8); }), 404);
  EXPECT_EQ(refusal_status([&] { downloads->discard(q8); }), 404);
  const ScopedEnv offline("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(refusal_status([&] { downloads->start(q8); }), 502);
  EXPECT_THAT(downloads->list(), testing::IsEmpty());
  EXPECT_THAT(mock.storage.requests(), testing::IsEmpty());
}

TEST_F(DownloadQueue, RunsOneAtATimeAndPausesAStalledOneAtOnce) {
  start_and_stall(q8);
  downloads->start(q4);
  EXPECT_EQ(shown(q4).state, State::Queued);
  const Stopwatch watch;
  downloads->pause(q8);
  EXPECT_EQ(finished(q4).state, State::Done);
  EXPECT_LT(watch.seconds(), 5);  // the connection's silence would last 10
  EXPECT_EQ(shown(q8).state, State::Paused);

  EXPECT_EQ(finished(q8).state, State::Done);
  EXPECT_EQ(mock.storage.requests().back().headers.at("range"), "bytes=20000-");
  EXPECT_EQ(content_of(resolve(q8)), weights("8"));
}

TEST_F(DownloadQueue, ResumesRightAfterAPause) {
  start_and_stall(q8);
  downloads->pause(q8);
  EXPECT_EQ(finished(q8).state, State::Done);
}

TEST_F(DownloadQueue, ListsAnInterruptedOneByItsNameAfterARestart) {
  const std::string split = "owner/model:F16";
  start_and_stall(split, 30'000);
  downloads.emplace(patience);
  EXPECT_EQ(shown(split).state, State::Paused);
  EXPECT_EQ(shown(split).done, 30'000);
  EXPECT_EQ(shown(split).total, 60'000);

  start_and_stall(split, 50'000);  // the part that is whole still counts
  EXPECT_EQ(shown(split).total, 60'000);
  downloads->pause(split);
  EXPECT_EQ(finished(split).done, 60'000);
  EXPECT_THAT(listed(), testing::ElementsAre(split));
}

TEST_F(DownloadQueue, ForgetsOneThatWasFinishedOrRemovedElsewhere) {
  start_and_stall(q4);
  downloads.reset();
  pull("owner/model");
  downloads.emplace(patience);
  EXPECT_THAT(downloads->list(), testing::IsEmpty());

  start_and_stall(q8);
  downloads.reset();
  hub::remove("owner/model:partial");
  downloads.emplace(patience);
  EXPECT_THAT(downloads->list(), testing::IsEmpty());
}

TEST_F(DownloadQueue, DiscardsOnlyItsOwnUnfinishedFiles) {
  finished(q4);
  start_and_stall("owner/model:F16", 30'000);
  downloads->pause("owner/model:F16");
  start_and_stall(q8);
  downloads->discard("owner/model:F16");
  downloads->discard(q4);
  EXPECT_THAT(blobs(), testing::UnorderedElementsAre(sha256(weights("4")),
                                                     sha256(weights("8")) + ".incomplete"));
  downloads->discard(q8);  // while it runs
  EXPECT_THAT(blobs(), testing::ElementsAre(sha256(weights("4"))));
  EXPECT_THAT(downloads->list(), testing::IsEmpty());
  downloads.emplace(patience);
  EXPECT_THAT(downloads->list(), testing::IsEmpty());
}

TEST_F(DownloadQueue, DiscardsNothingThatAnotherProgramIsFetching) {
  start_and_stall(q8);
  downloads.emplace(patience);
  {
    FileLock lock(locks / (sha256(weights("8")) + ".lock"));
    ASSERT_TRUE(lock.try_lock());
    EXPECT_EQ(refusal_status([&] { downloads->discard(q8); }), 409);
    EXPECT_EQ(blobs().size(), 1);
  }
  downloads->discard(q8);
  EXPECT_FALSE(fs::exists(repo));
}

TEST_F(DownloadQueue, PassesOverANoteThatNamesOtherFiles) {
  const fs::path kept = home.write("kept.incomplete", "mine");
  home.write(repo / "hearth-downloads/x", "owner/model:Q8_0\n../../../../../kept 4");
  home.write(repo / "hearth-downloads/y", "other/model\nabc 4");
  downloads.emplace(patience);
  EXPECT_THAT(downloads->list(), testing::IsEmpty());
  start_and_stall(q8);
  downloads->discard(q8);
  EXPECT_TRUE(fs::exists(kept));
}

TEST_F(DownloadQueue, TellsWhyOneFailedAndTriesItAgain) {
  EXPECT_THAT(finished("owner/model:Q2_K").error, testing::HasSubstr("choose one of"));
  corrupts = true;
  const Download failed = finished(q8);
  EXPECT_EQ(failed.state, State::Failed);
  EXPECT_THAT(failed.error, testing::HasSubstr("checksum"));
  EXPECT_EQ(failed.done, 0);
  corrupts = false;
  EXPECT_EQ(finished(q8).error, "");
}

TEST_F(DownloadQueue, KeepsTheListShort) {
  finished(q4);
  start_and_stall(q8);
  for (size_t i = 1; i < Downloads::most_listed; ++i) downloads->start(fmt::format("owner/m{}", i));
  EXPECT_EQ(shown(q4).name, "");
  EXPECT_EQ(refusal_status([&] { downloads->start("owner/another"); }), 429);
  EXPECT_EQ(downloads->list().size(), Downloads::most_listed);
}

TEST_F(DownloadQueue, LetsAFollowerLeaveAndTellsOneOfADiscard) {
  start_and_stall(q8);
  std::stop_source leaving;
  const Download left = downloads->follow(q8, leaving.get_token(), [&](const Download& now) {
    EXPECT_EQ(now.done, 20'000);
    leaving.request_stop();
  });
  EXPECT_EQ(left.state, State::Running);

  std::atomic<int> reports = 0;
  auto follower = std::async(std::launch::async, [&] {
    return downloads->follow(q8, {}, [&](const Download&) { ++reports; });
  });
  EXPECT_TRUE(eventually([&] { return reports >= 2; }));
  downloads->discard(q8);
  EXPECT_EQ(follower.get().state, State::Paused);
}

}  // namespace
}  // namespace hearth::test
