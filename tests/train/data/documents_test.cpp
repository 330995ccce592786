#include "base/strings.h"
#include "train/data/corpus_fixture.h"

namespace hearth::train {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Documents = CorpusTest;

std::string with_line_ends(std::string_view text, std::string_view end) {
  std::string result;
  for (const char c : text) result += c == '\n' ? end : std::string_view(&c, 1);
  return result;
}

std::string as_utf16(const std::string& text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : fs::path(text).u16string()) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

std::string without_blanks(std::string text) {
  std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
  return text;
}

TEST_F(Documents, EveryWayToSaveATextGivesTheSameTokens) {
  const std::string text = prose(8000);
  const std::string windows = with_line_ends(text + "\n", "\r\n");
  const std::string expected = open(folder.write("clean.txt", text))->fingerprint();
  int number = 0;
  for (const std::string& variant :
       {"\uFEFF" + text, windows, with_line_ends(text, "\r"), "\n \n" + text + "\n\n\n",
        gzipped(text), gzipped(text.substr(0, 99)) + gzipped(text.substr(99)),
        as_utf16("\uFEFF" + windows, false), as_utf16("\uFEFF" + text, true), as_utf16(text, false),
        gzipped(as_utf16(text, true))}) {
    EXPECT_EQ(open(folder.write(std::to_string(++number), variant))->fingerprint(), expected)
        << number;
  }
  EXPECT_EQ(progress.notes, "");
  EXPECT_NE(open(folder.write("other.txt", text + "!"))->fingerprint(), expected);
}

TEST_F(Documents, ALongFileIsCutAlikeHoweverItIsRead) {
  std::string text;
  for (const std::string part = prose(1001); text.size() < 2'300'000;) text += part;
  const auto expected = documents(folder.write("a.txt", text));
  EXPECT_TRUE(without_blanks(join(expected, "")) == without_blanks(text));
  const std::string windows = with_line_ends(text, "\r\n");
  EXPECT_TRUE(documents(folder.write("b.txt", gzipped(windows))) == expected);
  EXPECT_TRUE(documents(folder.write("c.txt", as_utf16("\uFEFF" + windows, false))) == expected);
}

TEST_F(Documents, TextIsCutAtMarksOrElseAtTheBestBreakThatItHas) {
  const std::string story = prose(9000);
  EXPECT_THAT(documents(folder.write("marked", "One.\n<|endoftext|>\n  Two.<|endoftext|>" + story +
                                                   "\n<|endoftext|>\n")),
              ElementsAre("One.", "  Two.", story));
  for (const std::string unit : {"a b\nc.\n\n", "a b.\n", "ab. ", "語"}) {
    std::string text;
    while (text.size() < 30'000) text += unit;
    const auto parts = documents(folder.write("unmarked", text));
    EXPECT_EQ(without_blanks(join(parts, "")), without_blanks(text));
    for (const std::string& part : parts) {
      EXPECT_LE(part.size(), 6000);
      EXPECT_TRUE(part.ends_with(trim_ascii(unit))) << unit;
    }
  }
}

TEST_F(Documents, AFewInvalidBytesAreCountedAndManyAreRefused) {
  EXPECT_THAT(documents(folder.write("few.txt", "a\xFF \uFFFD b\xE2\x82")),
              ElementsAre("a\uFFFD \uFFFD b\uFFFD"));
  EXPECT_THAT(progress.notes, HasSubstr("invalid bytes read as U+FFFD: 2"));
  std::string latin;
  for (int i = 0; i < 100; ++i) latin += "caf\xE9 au lait\n";
  EXPECT_ERROR(open(folder.write("latin.txt", latin)), "latin.txt is not UTF-8: 100 of");
}

TEST_F(Documents, WhatIsNotTextIsNamed) {
  EXPECT_ERROR(open(folder.write("a.zst", "\x28\xB5\x2F\xFDxx")), "a.zst is compressed with zstd");
  EXPECT_ERROR(open(folder.write("b.txt", token_file({1, 400, 9, 2}))), "b.txt is binary");
  const std::string stray = '\0' + std::string(2000, 'x');
  EXPECT_EQ(join(documents(folder.write("stray.txt", stray)), ""), stray);
  EXPECT_ERROR(open(folder.write("c.txt", "\n \n")), "c.txt holds no text");
  EXPECT_ERROR(open(folder.write("d.txt", "")), "d.txt holds no text");
  std::string packed = gzipped(prose(300));
  for (const size_t size : {size_t{2}, size_t{12}, packed.size() / 2, packed.size() - 1})
    EXPECT_ERROR(open(folder.write("e.gz", packed.substr(0, size))), "e.gz is a damaged gzip file");
  packed[packed.size() - 6] ^= 1;
  EXPECT_ERROR(open(folder.write("f.gz", packed)), "f.gz is a damaged gzip file");
}

TEST_F(Documents, AFolderIsReadInOrderWithoutWhatIsHiddenOrBinary) {
  folder.write("b/inner.md", "second");
  folder.write("c.txt.gz", gzipped("third"));
  folder.write("a.txt", "first");
  folder.write(".git/config", "hidden");
  folder.write("b/picture.png", std::string("\x89PNG\0\1", 6));
  folder.write("notes.json", "{}");
  fs::create_directory_symlink(folder.path(), folder.path() / "loop");
  EXPECT_THAT(documents(folder.path()), ElementsAre("first", "second", "third"));
  EXPECT_THAT(progress.notes, HasSubstr("as text; passed over 1 hidden and 1 other files"));
  EXPECT_THAT(progress.notes, HasSubstr("picture.png"));

  settings.validation = folder.path() / "a.txt";
  EXPECT_THAT(documents(folder.path()), ElementsAre("second", "third"));
  EXPECT_ERROR(open(settings.validation), "is also the validation data");
}

TEST_F(Documents, JsonLinesGiveOneField) {
  const std::string lines =
      "\uFEFF{\"id\": 1, \"body\": \"a\\r\\nb\"}\r\n\r\n{\"body\": null}\n{\"body\": \"\\u00e9\"}";
  const fs::path file = folder.write("a.jsonl.gz", gzipped(lines));
  EXPECT_ERROR(documents(file), "line 1 has no string 'text'; set data.field");
  EXPECT_ERROR(documents(file), "(it has: body)");
  settings.field = "body";
  EXPECT_THAT(documents(file), ElementsAre("a\r\nb", "é"));
  EXPECT_THAT(progress.notes, HasSubstr("records passed over as empty: 1"));
  EXPECT_ERROR(documents(folder.write("b.jsonl", lines + "\n{\"body\": \"cut")),
               "b.jsonl, line 5 is not valid JSON");
  EXPECT_ERROR(documents(folder.write("c.json", "[{}]")), "c.json, line 1 is not a JSON object");
}

TEST_F(Documents, ParquetIsReadAsPyarrowWritesIt) {
  std::vector<std::string> expected;
  for (int i = 0; i < 60; ++i) {
    if (i % 7 != 3) expected.push_back(fmt::format("é row {}", i < 20 ? i % 5 : i));
  }
  const auto read = [&](const std::string& name) {
    return documents(test::fixture("train/data/files/" + name + ".parquet"));
  };
  for (const char* name : {"climbmix", "defaults", "v2", "required"})
    EXPECT_EQ(read(name), expected) << name;
  EXPECT_ERROR(read("brotli"), "is compressed with Brotli");
  EXPECT_ERROR(read("delta"), "has a DELTA encoding");
  settings.field = "meta";
  EXPECT_ERROR(read("defaults"), "the column 'meta' is nested");
  settings.field = "id";
  EXPECT_ERROR(read("defaults"), "has no column of strings 'id'");
}

TEST_F(Documents, DamagedParquetIsRefusedByName) {
  for (const char* name : {"climbmix.parquet", "v2.parquet", "required.parquet"}) {
    const std::string whole = data_fixture(name);
    int refused = 0;
    for (size_t at = 0; at < whole.size(); ++at) {
      if (at % 50 == 0) {
        EXPECT_ERROR(documents(folder.write(name, whole.substr(0, at))), name);
      }
      for (const std::string_view bad : {std::string_view("\0", 1), {"\1"}, {"\xFF\xFF\xFF\x7F"}}) {
        try {
          documents(folder.write(name, std::string(whole).replace(at, bad.size(), bad)));
        } catch (const Error& error) {
          ++refused;
          ASSERT_THAT(error.what(), HasSubstr(name));
        }
      }
    }
    EXPECT_GT(refused, whole.size());
  }
  std::string changed = data_fixture("required.parquet");
  changed[changed.find("row")] = 'c';
  EXPECT_ERROR(documents(folder.write("a.parquet", changed)), "does not match its checksum");
}

}  // namespace
}  // namespace hearth::train
