#include "text/tokenizer.h"

#include <set>

#include <nlohmann/json.hpp>

#include "formats/gguf_writer.h"
#include "text/unicode.h"
#include "train/data/bpe_trainer.h"
#include "train/data/corpus_fixture.h"
#include "train/data/document_encoder.h"

namespace hearth::train {
namespace {

using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using TrainingTokenizer = CorpusTest;

std::string llama2c_tokenizer() {
  std::vector<std::string> tokens{"<unk>", "\n<s>\n", "\n</s>\n"};
  for (int byte = 0; byte < 256; ++byte) tokens.push_back(fmt::format("<0x{:02X}>", byte));
  tokens.insert(tokens.end(), {"ab", " a", " ab", " ", "a", "b"});  // 259 to 264
  std::string bytes("\6\0\0\0", 4);
  for (size_t id = 0; id < tokens.size(); ++id) {
    const float score = -static_cast<float>(id);
    const uint32_t length = tokens[id].size();
    bytes.append(as_chars(std::span(&score, 1))).append(as_chars(std::span(&length, 1)));
    bytes += tokens[id];
  }
  return bytes;
}

TEST_F(TrainingTokenizer, SplitsAsAutoresearchDoes) {
  std::vector<std::string> words;
  WordSplitter(pre_tokenizer_named("autoresearch", ""))
      .split("He's  paid $12345!\n\n  ok ", [&](auto word) { words.emplace_back(word); });
  EXPECT_THAT(words, ElementsAre("He", "'s", " ", " paid", " $", "12", "34", "5", "!\n\n", " ",
                                 " ok", " "));
}

TEST_F(TrainingTokenizer, TrainsAsPlainBpeAndEncodesAsTiktoken) {
  const Json known = parse_json(data_fixture("tiktoken.json"), "");
  const std::vector<std::string> texts = known["validation"];
  settings.validation = folder.write("b.jsonl", json_lines(texts));
  settings.vocabulary = 448;
  const auto corpus = open(folder.write("a.jsonl", json_lines(known["training"])));
  ASSERT_EQ(corpus->vocabulary(), 448);

  const Tokenizer tokenizer(vocabulary_from_gguf(*corpus->tokenizer()));
  Token made = 256;
  for (const Json& pair : known["merges"])
    EXPECT_EQ(tokenizer.piece(made++), tokenizer.piece(pair[0]) + tokenizer.piece(pair[1]));
  EXPECT_EQ(tokenizer.leading_token(), 444);
  EXPECT_TRUE(tokenizer.ends_generation(444));

  std::vector<int32_t> expected;
  for (size_t i = 0; i < texts.size(); ++i) {
    const std::vector<int32_t> tokens = known["encoded"][i];
    EXPECT_EQ(tokenizer.encode(Prompt{texts[i], {{0, texts[i].size()}}}), tokens);
    expected.push_back(444);
    expected.insert(expected.end(), tokens.begin(), tokens.end());
  }
  EXPECT_EQ(validation_tokens(*corpus), expected);

  std::vector<int32_t> bytes = known["bytes"], lossy = known["lossy_bytes"];
  bytes.resize(448);
  lossy.resize(448);
  EXPECT_THAT(corpus->token_bytes(), ElementsAreArray(bytes));
  EXPECT_THAT(corpus->lossy_token_bytes(), ElementsAreArray(lossy));
}

TEST_F(TrainingTokenizer, StopsWhenNoPairIsLeftAndReadsOnlyTheStartOfADocument) {
  std::string start;
  for (int i = 0; i < 5000; ++i) start += "é1";
  settings.vocabulary = 8192;
  settings.validation = folder.write("b.txt", "éxyz");
  const auto corpus = open(folder.write("a.jsonl", json_lines({start + "xyz"})));
  EXPECT_EQ(corpus->vocabulary(), 320);
  EXPECT_THAT(validation_tokens(*corpus), ElementsAre(257, 256, 'x', 'y', 'z'));
  settings.vocabulary = 100;
  EXPECT_ERROR(open(settings.source), "vocabulary is 100; choose from 260 to 65536");
}

// The entries of Debian's dict-gcide, in the order of their offsets.
std::vector<std::string> gcide_entries(const fs::path& dictionary) {
  std::string text;
  text.resize(39'952'321);
  gzFile file = gzopen((dictionary / "gcide.dict.dz").c_str(), "rb");
  gzread(file, text.data(), text.size());
  gzclose(file);
  const auto number = [](std::string_view digits) {
    constexpr std::string_view all =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t value = 0;
    for (const char digit : digits) value = value * 64 + all.find(digit);
    return value;
  };
  std::set<std::pair<size_t, size_t>> places;
  for (const auto& line : hub::split(read_file(dictionary / "gcide.index", 10'000'000), '\n')) {
    if (const auto parts = hub::split(line, '\t'); parts.size() == 3)
      places.emplace(number(parts[1]), number(parts[2]));
  }
  std::vector<std::string> entries;
  for (const auto& [offset, size] : places)
    entries.push_back(repair_utf8(text.substr(offset, size)));
  return entries;
}

// The figures come from another trainer, and tiktoken.
TEST_F(TrainingTokenizer, GivesTheKnownTokensForGcide) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "too slow under a sanitizer";
#endif
  if (!fs::exists("/usr/share/dictd/gcide.index")) GTEST_SKIP() << "install dict-gcide";
  const std::vector<std::string> entries = gcide_entries("/usr/share/dictd");
  ASSERT_EQ(entries.size(), 126'240);
  ThreadPool pool(2);
  BpeTrainer trainer(pool);
  pool.for_each(2, [&](int thread) {
    for (size_t i = thread; i < entries.size(); i += 2)
      trainer.add(entries[i].substr(0, BpeTrainer::max_document_characters), thread);
  });
  const std::vector<TokenPair> merges = trainer.train(8192, progress);
  const std::vector<TokenPair> first{{32, 32}, {256, 256}, {101, 114},
                                     {32, 97}, {32, 116},  {105, 110}};
  EXPECT_EQ(std::vector(merges.begin(), merges.begin() + 6), first);
  const Vocabulary vocabulary = vocabulary_from_merges(merges);
  EXPECT_EQ(vocabulary.tokens[8187], "Od");
  EXPECT_EQ(vocabulary.bos, 8188);

  DocumentEncoder encoder(vocabulary, 2);
  std::atomic<size_t> tokens = 0;
  pool.for_each(2, [&](int thread) {
    for (size_t i = thread; i < entries.size(); i += 2)
      tokens += encoder.encode(entries[i], thread).size() - 1;
  });
  EXPECT_EQ(tokens, 12'356'973);
}

TEST_F(TrainingTokenizer, ReadsThatOfLlama2c) {
  settings.tokenizer = folder.write("tokenizer.bin", llama2c_tokenizer());
  settings.validation = folder.write("b.txt", "ab ba\n<s>");
  const auto corpus = open(folder.write("a.txt", "ab"));
  EXPECT_EQ(corpus->vocabulary(), 265);
  EXPECT_THAT(validation_tokens(*corpus),
              ElementsAre(1, 261, 262, 264, 263, 3 + '\n', 3 + '<', 3 + 's', 3 + '>'));
  EXPECT_THAT(corpus->token_bytes().first(4), ElementsAre(0, 0, 0, 1));
  EXPECT_EQ(corpus->token_bytes()[261], 3);
  const Tokenizer tokenizer(vocabulary_from_gguf(*corpus->tokenizer()));
  EXPECT_THAT(tokenizer.encode("ab ba"), ElementsAre(261, 262, 264, 263));
  EXPECT_TRUE(tokenizer.ends_generation(1));

  settings = {};
  EXPECT_EQ(open(folder.write("c.bin", token_file(std::vector<uint16_t>(99, 1))))->vocabulary(),
            265);
}

TEST_F(TrainingTokenizer, RefusesADamagedOneOfLlama2c) {
  const fs::path text = folder.write("a.txt", prose(9000));
  const std::string whole = llama2c_tokenizer();
  std::vector<std::string> damaged{"", whole.substr(0, 4), whole.substr(0, 17),
                                   whole.substr(0, whole.size() - 1)};
  for (const size_t field : {0, 8}) {
    for (const char byte : {'\0', '\x7F', '\xFF'})
      damaged.push_back(std::string(whole).replace(field, 4, 4, byte));
  }
  for (const std::string& bytes : damaged) {
    settings.tokenizer = folder.write("tokenizer.bin", bytes);
    EXPECT_ERROR(open(text), "tokenizer.bin is");
  }
}

TEST_F(TrainingTokenizer, TakesAModelsOwn) {
  const std::string text = "Hello there, 12345 wörld!\n  ok";
  const fs::path source = folder.write("a.txt", prose(500));
  settings.validation = folder.write("b.txt", text);
  for (const std::string family : {"smollm", "qwen2", "spm-first"}) {
    const fs::path path = test::fixture("text/tokenizers/" + family);
    const Tokenizer own(vocabulary_from_folder(path));
    std::vector<int32_t> expected = own.encode(text);
    expected.insert(expected.begin(), own.vocabulary().bos.value_or(*own.vocabulary().eos));

    Metadata keys;
    write_vocabulary(own.vocabulary(), std::ssize(own.vocabulary().tokens), keys);
    GgufWriter(folder.path() / "model.gguf", keys, {}).commit();
    for (const fs::path& given : {path, path / "tokenizer.json", folder.path() / "model.gguf"}) {
      settings.tokenizer = given;
      EXPECT_EQ(validation_tokens(*open(source)), expected) << given;
    }
  }
}

}  // namespace
}  // namespace hearth::train
