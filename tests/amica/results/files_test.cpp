#include "amica/results/checkpoint.h"
#include "amica/results/folder.h"
#include "amica/results/log.h"
#include "amica/results/model_files.h"
#include "amica/results/study.h"
#include "support/helpers.h"

namespace hearth::amica {
namespace {

Decomposition two_channel_model() {
  return {2,
          2,
          1,
          1,
          {1, 2},
          {3, 4, 5, 6},
          {7, 8, 9, 10},
          {11, 12, 13, 14},
          {15, 16},
          {1},
          {17, 18},
          {19, 20},
          {21, 22},
          {23, 24},
          {1, 2},
          {0, 4},
          {0, 1, 0},
          {-3, -2},
          Course{0.1, 0.2, 0.25, 0.3, 0.4, 5, 6, 7, Stop::SmallGain}};
}

TEST(Checkpoints, HoldAllAndNoticeAnyDamage) {
  const test::TempDir dir;
  const SavedFit saved{{"lrate 1\n", 99}, two_channel_model(), 1234};
  write_checkpoint(dir.path() / "good", saved);
  EXPECT_EQ(read_checkpoint(dir.path() / "good"), saved);
  const std::string bytes = read_file(dir.path() / "good", 1 << 20);
  for (size_t i = 0; i < bytes.size(); i += 9) {
    std::string changed = bytes;
    changed[i] ^= 2;
    EXPECT_ERROR(read_checkpoint(dir.write("bad", changed)), i == 0   ? "not a checkpoint"
                                                             : i == 9 ? "format version"
                                                                      : "damaged");
    EXPECT_ERROR(read_checkpoint(dir.write("bad", bytes.substr(0, i))), "cut short");
  }
}

TEST(ModelFiles, GiveAStartFromWWhereThereIsNoA) {
  const test::TempDir dir;
  const fs::path folder = dir.path() / "history/10";
  write_snapshot(folder, two_channel_model());
  EXPECT_EQ(read_file(folder / "comp_list", 99),
            std::string("\1\0\0\0\2\0\0\0\0\0\0\0\0\0\0\0", 16));
  write_values(folder / "LLt", std::vector<double>{-1, -1, 0, 0, -2, -2});
  const Decomposition start = read_start(folder, {"A", "sbeta", "comp_list", "LLt"}, {}, 3);
  EXPECT_EQ(
      start,
      (Decomposition{
          .mixing = {7, 8, 9, 10}, .sbeta = {21, 22}, .comp_list = {1, 2}, .rejected = {0, 1, 0}}));
  EXPECT_ERROR(read_start(folder, {"LLt"}, {}, 4), "turn load_rej off");
  fs::remove(folder / "A");
  EXPECT_EQ(read_start(folder, {"A"}, {}, 3), (Decomposition{.unmixing = {11, 12, 13, 14}}));
}

TEST(ModelFiles, HaveNoWWhileTheyAreOfTwoModels) {
  const test::TempDir dir;
  write_model(dir.path(), two_channel_model());
  EXPECT_TRUE(fs::exists(dir.path() / "W"));
  fs::remove(dir.path() / "mu");
  dir.write("mu/obstacle", "");  // which stops the next save midway
  EXPECT_ERROR(write_model(dir.path(), two_channel_model()), "mu: ");
  EXPECT_FALSE(fs::exists(dir.path() / "W"));
}

TEST(ResultFolders, ClearWhatAKillLeftAndHideWeightsThatCannotMove) {
  const test::TempDir dir;
  for (const char* name :
       {"W", "failed", "mu.123-4.incomplete", "report.html.123-5.incomplete", "mu.mine.incomplete",
        "notes.123-6.incomplete", ".hearth-incomplete-a1B2c3/W",
        "history/.hearth-incomplete-a1B2c3/snapshot/W"})
    dir.write(name, "old");
  const ResultFolder folder(dir.path());
  EXPECT_FALSE(fs::exists(dir.path() / ".hearth-incomplete-a1B2c3"));
  EXPECT_TRUE(fs::is_empty(dir.path() / "history"));
  for (const char* name : {"mu.123-4.incomplete", "report.html.123-5.incomplete"})
    EXPECT_FALSE(fs::exists(dir.path() / name)) << name;
  for (const char* name : {"mu.mine.incomplete", "notes.123-6.incomplete"})
    EXPECT_TRUE(fs::exists(dir.path() / name)) << name;
  folder.withdraw_model();
  EXPECT_FALSE(fs::exists(dir.path() / "W"));
  EXPECT_EQ(read_file(dir.path() / "W.failed", 9), "old");
}

TEST(ResultFolders, SetOnlyResultsAsideAndKeepThemPastAFailure) {
  const test::TempDir dir;
  for (const char* name : {"W", "LLt", "out.txt", "history/10/W", "input.param", "history/mine"})
    dir.write(name, "new");
  for (const char* name : {"previous/W", "previous/nd", "previous/mine"}) dir.write(name, "old");
  const auto text = [&](const fs::path& name) { return read_file(dir.path() / name, 9); };
  {
    ResultFolder folder(dir.path());
    EXPECT_ERROR(ResultFolder{dir.path()}, "another run is using");
    folder.set_results_aside();
    EXPECT_EQ(text(folder.after_setting_aside(dir.path() / "") / "W"), "new");
    EXPECT_EQ(text(folder.after_setting_aside(dir.path() / "history/10") / "W"), "new");
    EXPECT_EQ(text(folder.after_setting_aside(dir.path() / "previous") / "W"), "old");
  }
  for (const char* name : {"W", "LLt", "out.txt", "history/10", "previous/nd"})
    EXPECT_FALSE(fs::exists(dir.path() / name)) << name;
  dir.write("out.txt", "failed");
  ResultFolder(dir.path()).set_results_aside();
  for (const char* name : {"previous/W", "previous/out.txt", "input.param", "history/mine"})
    EXPECT_EQ(text(name), "new");
  EXPECT_EQ(text("previous/mine"), "old");
}

TEST(ResultFolders, FinishAMoveToPreviousThatAKillCut) {
  const test::TempDir dir;
  for (const char* name : {"previous/.moving", "previous/W", "previous/A", "S", "history/10/W"})
    dir.write(name, "old");
  ResultFolder(dir.path()).set_results_aside();
  for (const char* name : {"W", "A", "S", "history/10/W"})
    EXPECT_EQ(read_file(dir.path() / "previous" / name, 9), "old") << name;
  EXPECT_FALSE(fs::exists(dir.path() / "previous/.moving"));
}

// The first is a line that the Fortran wrote.
TEST(Logs, HaveTheFortransLines) {
  EXPECT_EQ(iteration_line({2, 0.05, -3.4684451074, 0.0254644817, {}, {0.2261e-4}}, 0.19, 360),
            " iter     2 lrate =  0.0500000000 LL =  -3.4684451074 nd =  0.0254644817, D =   "
            "0.22610E-04  0.22610E-04  (  0.19 s,   0.1 h)");
  EXPECT_THAT(iteration_line({.log_determinants = {-9.99999, 0}}, 0, 0),
              testing::HasSubstr("D =   0.00000E+00 -0.10000E+02  ("));
}

TEST(Studies, GiveEachRecordingItsOwnFolder) {
  std::vector<std::string> names;
  for (const Subject& subject :
       find_subjects({"a/eeg.set", "b/EEG.set", "a/x.edf", "a/x.bdf", "a/y.edf", "a/./y.edf"}))
    names.push_back(subject.folder);
  EXPECT_THAT(names, testing::ElementsAre("a_eeg", "b_EEG", "x_edf", "x_bdf", "y"));
}

TEST(Studies, KeepNamesAsText) {
  EXPECT_THAT(study_table({{.recording = "=1+\"2\",3.edf", .folder = "007", .error = "@x"}}),
              testing::EndsWith("\n\"'=1+\"\"2\"\",3.edf\",\"007/\",failed,,,,,,,,,\"'@x\"\n"));
}

}  // namespace
}  // namespace hearth::amica
