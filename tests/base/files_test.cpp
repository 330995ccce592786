#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/json.h"
#include "base/leftovers.h"
#include "base/strings.h"
#include "support/helpers.h"

namespace hearth {
namespace {

class Files : public testing::Test {
 protected:
  size_t file_count() const { return std::distance(fs::directory_iterator(folder.path()), {}); }

  test::TempDir folder;
  fs::path path = folder.path() / "file";
};

TEST_F(Files, AreReadUpToALimit) {
  const std::string content = std::string(200'000, 'x') + '\0' + "\r\n";
  folder.write("file", content);
  EXPECT_EQ(read_file(path, content.size()), content);
  EXPECT_ERROR(read_file(path, content.size() - 1), "file is larger than the limit of 200.0 kB");
}

TEST_F(Files, ErrorsNameTheFileTheCauseAndTheCure) {
  EXPECT_ERROR(read_file(path, 9), "file: No such file or directory; check the path");
  EXPECT_ERROR(read_file(folder.path(), 1 << 20), "Is a directory");
  EXPECT_ERROR(fail_on_file("write", "x", ENOSPC), "write x: No space left on device; free some");
}

TEST_F(Files, FreeSpaceIsKnownBeforeAPathExists) {
  EXPECT_GT(free_disk_space(path / "not" / "yet"), 0);
}

TEST_F(Files, AMappingStaysReadableAfterAdvice) {
  const MappedFile file(folder.write("file", std::string(10'000, 'x')));
  file.prefault(file.bytes().subspan(5'000));
  file.release(file.bytes().subspan(1, 9'000));
  EXPECT_EQ(std::ranges::count(file.bytes(), std::byte{'x'}), 10'000);
  EXPECT_TRUE(MappedFile(folder.write("empty", "")).bytes().empty());
}

TEST_F(Files, APartIsCopiedUnlessTheFileHasShrunk) {
  const MappedFile file(folder.write("file", "0123456789"));
  std::string copy(4, ' ');
  auto* to = reinterpret_cast<std::byte*>(copy.data());
  file.read(file.bytes().subspan(5, 4), to);
  EXPECT_EQ(copy, "5678");
  fs::resize_file(file.path(), 7);
  EXPECT_ERROR(file.read(file.bytes().subspan(5, 4), to), "was cut short");
}

TEST_F(Files, APipeIsNeitherMappedNorReplaced) {
  ASSERT_EQ(::mkfifo(path.c_str(), 0600), 0);
  EXPECT_ERROR(MappedFile{path}, "is not a regular file");
  EXPECT_ERROR(AtomicFile{path}, "is not a regular file");
}

TEST_F(Files, AnAtomicFileReplacesItsTargetOnlyOnCommit) {
  folder.write("file", "old");
  AtomicFile(path).write("abandoned");
  EXPECT_EQ(file_count(), 1);
  AtomicFile file(path);
  file.write("n");
  file.write("ew");
  EXPECT_EQ(read_file(path, 99), "old");
  file.commit();
  EXPECT_EQ(read_file(path, 99), "new");
  EXPECT_EQ(file_count(), 1);
  EXPECT_ERROR(AtomicFile(folder.path() / "absent" / "file"), "absent/file: No such file");
}

TEST_F(Files, AnAtomicFileRemovesOnlyItsTargetsAbandonedDrafts) {
  AtomicFile in_use(path);
  in_use.write("last");
  const DraftFile abandoned = start_draft(path);
  ::close(abandoned.descriptor);
  const fs::path long_ago = folder.write("file.123-1.incomplete", "of another machine");
  fs::last_write_time(long_ago, fs::file_time_type::clock::now() - std::chrono::days(2));
  std::vector<fs::path> others;
  for (const char* name :
       {"file.123-0.incomplete", "file.incomplete", "file.123.incomplete", "file.a-0.incomplete",
        "file.1-.incomplete", "file.1-0", "file.2.1-0.incomplete"})
    others.push_back(folder.write(name, "mine"));
  replace_file(path, "first");
  EXPECT_FALSE(fs::exists(abandoned.path));
  EXPECT_FALSE(fs::exists(long_ago));
  for (const fs::path& other : others) EXPECT_TRUE(fs::exists(other)) << other;
  in_use.commit();
  EXPECT_EQ(read_file(path, 99), "last");
}

TEST_F(Files, ATargetWithNoNameIsRefusedAndHasNoDrafts) {
  const fs::path mine = folder.write("notes.txt", "mine");
  fs::last_write_time(mine, fs::file_time_type::clock::now() - std::chrono::days(2));
  remove_abandoned_drafts(folder.path() / "");
  constexpr std::string_view no_name[] = {""};
  remove_drafts(folder.path(), no_name);
  EXPECT_TRUE(fs::exists(mine));
  EXPECT_ERROR(replace_file(folder.path() / "absent" / "", "text"), "names no file");
}

TEST_F(Files, TemporaryFoldersAreRemovedOnceAbandonedAndOldEnough) {
  using namespace std::chrono_literals;
  const TemporaryFolder in_use(folder.path());
  const fs::path recent = folder.write(".hearth-incomplete-aaaaaa/1", "").parent_path(),
                 old = folder.write(".hearth-incomplete-bbbbbb/1", "").parent_path(),
                 mine = folder.write(".hearth-backup/1", ""),
                 file = folder.write(".hearth-incomplete-cccccc", "");
  fs::last_write_time(old, fs::file_time_type::clock::now() - 2h);
  remove_temporary_folders(folder.path(), 1h);
  EXPECT_FALSE(fs::exists(old));
  EXPECT_TRUE(fs::exists(recent));
  remove_temporary_folders(folder.path());
  EXPECT_FALSE(fs::exists(recent));
  EXPECT_TRUE(fs::exists(in_use.path()) && fs::exists(mine) && fs::exists(file));
}

TEST_F(Files, AnAtomicFileWritesThroughALink) {
  const fs::path target = folder.write("target", "old");
  fs::create_symlink(target, path);
  AtomicFile file(path);
  file.write("new");
  file.commit();
  EXPECT_TRUE(fs::is_symlink(path));
  EXPECT_EQ(read_file(target, 99), "new");
}

TEST_F(Files, JsonMayHaveAByteOrderMarkAndCarriageReturns) {
  EXPECT_EQ(read_json_file(folder.write("file", "\xEF\xBB\xBF{\r\n\"b\": 1, \"a\": 2}\r\n")).dump(),
            R"({"b":1,"a":2})");
}

TEST(Strings, FormatBytesRoundsIntoTheNextUnit) {
  EXPECT_EQ(format_bytes(999), "999 B");
  EXPECT_EQ(format_bytes(1000), "1.0 kB");
  EXPECT_EQ(format_bytes(999'949), "999.9 kB");
  EXPECT_EQ(format_bytes(999'951), "1.0 MB");
  EXPECT_EQ(format_bytes(UINT64_MAX), "18.4 EB");
}

TEST(Strings, PrintableEscapesControlsAndCutsBetweenCharacters) {
  EXPECT_EQ(printable("a\n\x1b[0m\x7f"), "a\\x0a\\x1b[0m\\x7f");
  EXPECT_EQ(printable("abc", 3), "abc");
  EXPECT_EQ(printable("abcd", 3), "abc...");
  EXPECT_EQ(printable("ab😀c", 3), "ab😀...");
  EXPECT_LT(printable(std::string(1000, '\x80'), 10).size(), 20);
}

TEST(Strings, AsciiHelpersLeaveOtherTextAlone) {
  EXPECT_EQ(lowercase_ascii("Q4_K É"), "q4_k É");
  EXPECT_EQ(trim_ascii("\t a b\r\n"), "a b");
  EXPECT_EQ(trim_ascii(" \n"), "");
  EXPECT_EQ(join(std::vector<std::string>{"", "a", "a"}, ", "), ", a, a");
  EXPECT_EQ(join({}, ", "), "");
}

}  // namespace
}  // namespace hearth
