#include <future>
#include <numeric>

#include "train/data/corpus_fixture.h"

namespace hearth::train {
namespace {

using ::testing::IsEmpty;

std::vector<uint16_t> counting(size_t count, uint16_t first = 0) {
  std::vector<uint16_t> tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

TEST_F(CorpusTest, ASmallTextGivesRowsOfFullLength) {
  settings.vocabulary = 8192;
  const auto corpus = open(folder.write("a.txt", prose(100'000)));
  EXPECT_EQ(corpus->vocabulary() % 64, 0);
  for (const Split split : {Split::Training, Split::Validation}) {
    const auto row = next_row(*corpus->rows(split, {Packing::BestFit, 2048}), 2048);
    EXPECT_EQ(corpus->token_bytes()[row[0]], 0);
    EXPECT_LT(std::ranges::max(row), corpus->vocabulary());
  }
  EXPECT_ERROR(corpus->rows(Split::Validation, {Packing::BestFit, 8000}), "a.txt is too short");
  EXPECT_ERROR(open(folder.write("b.txt", "Hi.")), "b.txt is too short to hold a part out");
}

TEST_F(CorpusTest, ATwentiethIsHeldOutWhateverTheThreads) {
  const fs::path source = folder.write("a.txt", prose(1'200'000));
  settings.threads = 3;
  const auto corpus = open(source);
  EXPECT_NEAR(1.0 * corpus->tokens(Split::Training) / corpus->tokens(Split::Validation), 19, 1);
  fs::remove_all(home.path() / ".cache");
  settings.threads = 1;
  EXPECT_EQ(open(source)->fingerprint(), corpus->fingerprint());
}

TEST_F(CorpusTest, TokenFilesValidateOnTheirTailOrOnAFileThatSaysSo) {
  folder.write("a/1.bin", token_file(counting(750)));
  folder.write("a/2.bin", token_file(counting(50, 65'486)));
  const auto corpus = open(folder.path() / "a");
  EXPECT_EQ(corpus->tokens(Split::Training), 700);
  EXPECT_EQ(corpus->vocabulary(), 320);
  EXPECT_EQ(corpus->tokenizer(), nullptr);
  EXPECT_THAT(corpus->token_bytes(), IsEmpty());
  EXPECT_EQ(validation_tokens(*corpus).front(), 700);
  EXPECT_EQ(validation_tokens(*corpus).back(), 65'535);
  const auto row = next_row(*corpus->rows(Split::Training, {Packing::BestFit, 9}), 9);
  EXPECT_EQ(row[0] % 10, 0);
  EXPECT_EQ(row[9], row[0] + 9);

  folder.write("b/train.bin", token_file(counting(20)));
  folder.write("b/val.bin", token_file({7, 8, 9}));
  EXPECT_THAT(validation_tokens(*open(folder.path() / "b")), ::testing::ElementsAre(7, 8, 9));
}

TEST_F(CorpusTest, TokenFilesThatCannotFillARowAreRefused) {
  EXPECT_ERROR(open(folder.write("a.bin", "")), "a.bin is empty");
  EXPECT_ERROR(open(folder.write("b.bin", "x")), "b.bin has an odd number of bytes");
  settings.validation = folder.write("c.bin", token_file(counting(9)));
  const RowSettings rows{Packing::Windows, 8};
  EXPECT_ERROR(open(folder.write("d.bin", token_file(counting(8))))->rows(Split::Training, rows),
               "d.bin is too short: it gives 8 tokens for training, and a row takes 9");
  const auto least = open(folder.write("e.bin", token_file(counting(9, 1))));
  EXPECT_EQ(next_row(*least->rows(Split::Training, rows), 8).back(), 9);
  EXPECT_ERROR(open(folder.write("f.txt", "text")), "one is text and one is tokens");
}

class TokenCache : public CorpusTest {
 protected:
  bool rebuilds() {
    progress.totals.clear();
    fingerprint = open(source)->fingerprint();
    return !progress.totals.empty();
  }
  fs::path entry() const {
    const fs::path tokens = home.path() / ".cache/hearth/tokens";
    const std::vector<std::string> names = hub::names_in(tokens);
    EXPECT_THAT(names, ::testing::ElementsAre(::testing::EndsWith(".lock"),
                                              ::testing::EndsWith(".tokens")));
    return tokens / names.back();
  }

  const fs::path source = folder.write("a.txt", prose(6000));
  std::string fingerprint;
};

TEST_F(TokenCache, IsUsedUntilTheDataOrTheSettingsChange) {
  EXPECT_TRUE(rebuilds());
  EXPECT_FALSE(rebuilds());
  const auto earlier = open(source);
  const auto tokens = validation_tokens(*earlier);
  home.write(entry().string() + ".1-0.incomplete", "left by a run that was killed");
  folder.write("a.txt", prose(7000, 2));
  EXPECT_TRUE(rebuilds());
  EXPECT_NE(fingerprint, earlier->fingerprint());
  EXPECT_EQ(validation_tokens(*earlier), tokens);
  EXPECT_TRUE(fs::exists(entry()));
  settings.vocabulary = 384;
  EXPECT_TRUE(rebuilds());
  const test::ScopedEnv elsewhere("XDG_CACHE_HOME", folder.path());
  EXPECT_TRUE(rebuilds());
  EXPECT_TRUE(fs::exists(folder.path() / "hearth/tokens"));
}

TEST_F(TokenCache, IsMadeAgainIfDamaged) {
  rebuilds();
  const std::string whole = test::content_of(entry());
  std::vector<std::string> damaged{"", whole.substr(0, 50), whole.substr(0, whole.size() - 4),
                                   whole + "x"};
  for (size_t back = 12; back < 100; back += 8) {
    for (const char byte : {'\x7F', '\xFF'})
      damaged.push_back(std::string(whole).replace(whole.size() - back, 8, 8, byte));
  }
  damaged.push_back(std::string(whole).replace(100, 2, 2, '\xFF'));
  for (const std::string& bytes : damaged) {
    home.write(entry(), bytes);
    progress.notes.clear();
    EXPECT_TRUE(rebuilds());
    EXPECT_THAT(progress.notes, ::testing::HasSubstr("is damaged; making it again"));
    EXPECT_TRUE(test::content_of(entry()) == whole);
  }
}

TEST_F(TokenCache, KeepsNothingOfARunThatWasInterrupted) {
  progress.should_stop = [&] { return progress.totals.size() == 3; };
  EXPECT_THROW(open(source), Cancelled);
  EXPECT_EQ(hub::names_in(home.path() / ".cache/hearth/tokens").size(), 1);
  progress.should_stop = [] { return false; };
  EXPECT_TRUE(rebuilds());
}

TEST_F(TokenCache, ASecondRunWaitsForTheFirst) {
  test::RecordedProgress second;
  std::promise<void> waiting;
  second.on_note = [&](std::string_view) { waiting.set_value(); };
  std::future<std::unique_ptr<Corpus>> other;
  progress.should_stop = [&] {
    if (other.valid()) return false;
    other = std::async(std::launch::async, [&] { return open_corpus(settings, second); });
    waiting.get_future().wait();
    return false;
  };
  EXPECT_TRUE(rebuilds());
  EXPECT_EQ(other.get()->fingerprint(), fingerprint);
  EXPECT_THAT(second.totals, IsEmpty());
}

class DataSets : public CorpusTest {
 protected:
  /// Has the mock serve its one repository as this data set, and as nothing else.
  void serve(const std::string& name, const test::MockHub::Files& files) {
    mock.publish(files);
    mock.hub_fault = [this, name](const test::MockRequest& request, test::MockReply& reply) {
      ++requests;
      test::MockRequest renamed = request;
      const std::string route = "datasets/" + name;
      const size_t at = renamed.target.find(route);
      if (at == std::string::npos) return;
      renamed.target.replace(at, route.size(), at == 1 ? "owner/model" : "models/owner/model");
      reply = mock.answer_as_hub(renamed);
    };
  }

  std::atomic<int> requests = 0;
};

TEST_F(DataSets, ClimbMixComesByItsKnownNamesAndValidatesOnItsLastShard) {
  const std::string shard = data_fixture("climbmix.parquet");
  serve("karpathy/climbmix-400b-shuffle", {{"shard_00000.parquet", shard},
                                           {"shard_00001.parquet", data_fixture("v2.parquet")},
                                           {"shard_06542.parquet", shard}});
  settings.shards = 2;
  const auto corpus = open("karpathy/climbmix-400b-shuffle");
  EXPECT_EQ(corpus->tokens(Split::Training), 2 * corpus->tokens(Split::Validation));

  requests = 0;
  EXPECT_EQ(open(settings.source)->fingerprint(), corpus->fingerprint());
  const fs::path snapshots = cache / "datasets--karpathy--climbmix-400b-shuffle/snapshots";
  EXPECT_EQ(open(snapshots / hub::names_in(snapshots).at(0))->fingerprint(), corpus->fingerprint());
  EXPECT_EQ(requests, 0);
  EXPECT_THAT(listed(), IsEmpty());
  settings.shards = 3;
  EXPECT_ERROR(open("karpathy/climbmix-400b-shuffle"), "lacks shard_00002.parquet");
}

TEST_F(DataSets, OthersComeThroughTheListing) {
  serve("some/set", {{"README.md", "About"},
                     {"info.json", "{}"},
                     {"a/train-0.jsonl", json_lines({"one"})},
                     {"a/train-1.jsonl", json_lines({"two"})},
                     {"a/test-0.jsonl", json_lines({"tested"})},
                     {"a/validation-0.jsonl", json_lines({"v"})},
                     {"b/train-0.jsonl", json_lines({"three"})}});
  settings.shards = 2;
  EXPECT_THAT(documents("some/set"), ::testing::ElementsAre("one", "two"));
  EXPECT_THAT(documents("hf://datasets/some/set:b"), ::testing::ElementsAre("three"));
  EXPECT_ERROR(open("some/other"), "some/other was not found");
  const test::ScopedEnv offline("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(validation_tokens(*open("some/set")).back(), 'v');
  EXPECT_ERROR(open("some/other"), "HF_HUB_OFFLINE is set");
}

TEST_F(DataSets, AMistypedPathIsNotAskedFor) {
  serve("some/set", {});
  for (const char* path : {"", "corpus", "data/corpus.txt", "./a/b", "a/b/c"})
    EXPECT_ERROR(open(path), "is not a file, a folder or the hub name of a data set");
  EXPECT_EQ(requests, 0);
}

}  // namespace
}  // namespace hearth::train
