#include "amica/recordings/helpers.h"
#include "amica/recordings/mat_file.h"

namespace hearth::amica {
namespace {

using testing::ElementsAre;

std::vector<double> doubles_of(MatValue value) {
  if (!value.is_double()) return {};
  const auto* first = static_cast<const double*>(value.data());
  return {first, first + value.count()};
}

const IcaFields one_component{.weights = {2}, .sphere = {3, 4}, .maps = {5, 6}, .channels = {0, 2}};

TEST(Eeglab, PositionsEpochsAndBoundariesAreRead) {
  for (const char* name : {"struct.set", "hdf5.set"}) {
    const Opened opened(recording_fixture(name));
    EXPECT_THAT(opened.channels[1].position, testing::Optional(ElementsAre(0, 62, 63)));
    EXPECT_FALSE(opened.channels[2].position);
    EXPECT_THAT(opened.said, testing::HasSubstr("in 2 stretches"));
  }
  EXPECT_EQ(Opened(recording_fixture("epochs.set")).epochs, 3);
}

TEST(Eeglab, TheCopyHasTheIcaAndAllElseAndOpensByItself) {
  for (const char* name : {"struct.set", "old.set", "epochs.set", "hdf5.set"}) {
    SCOPED_TRACE(name);
    const test::TempDir folder;
    const fs::path copy = folder.path() / "caf\u00E9 ica.set";
    write_set_with_ica(recording_fixture(name), copy, one_component);
    expect_known_signal(*Opened(copy).samples);
    const MatFile set(copy, "EEG");
    EXPECT_THAT(doubles_of(set["icaweights"]), ElementsAre(2));
    EXPECT_THAT(doubles_of(set["icasphere"]), ElementsAre(3, 4));
    EXPECT_EQ(set["icasphere"].rows(), 1U);
    EXPECT_EQ(set["icawinv"].rows(), 2U);
    EXPECT_THAT(doubles_of(set["icachansind"]), ElementsAre(1, 3));
    EXPECT_EQ(set["icaact"].count(), 0U);
    EXPECT_EQ(set["filename"].text(), "caf\u00E9 ica.set");
    EXPECT_EQ(set["setname"].text(), "Zo\u00EB");
    EXPECT_EQ(set["event"].field("latency", 1).number(), 20.5);
  }
}

TEST(Eeglab, TheOriginalIsNeverOverwritten) {
  const test::TempDir folder;
  const fs::path original = folder.write("a.set", fixture_bytes("epochs.set"));
  EXPECT_ERROR(write_set_with_ica(original, folder.path() / "." / "a.set", one_component),
               "would be overwritten");
  EXPECT_EQ(read_file(original, 1 << 20), fixture_bytes("epochs.set"));
}

TEST(Eeglab, TheTutorialRecordingIsRead) {
  const auto path = test::outside_data("amica/eeglab_data.set");
  if (!path) GTEST_SKIP() << "the EEGLAB tutorial recording is not under HEARTH_TEST_DATA";
  const Opened opened(*path);
  EXPECT_THAT(opened.said, testing::HasSubstr("32 channels, 30504 samples at 128 Hz"));
  EXPECT_THAT(opened.names(), testing::StartsWith("FPz EOG1 F3 Fz"));
  const std::string bytes = read_file(fs::path(*path).replace_extension(".fdt"), 1 << 22);
  const auto* floats = reinterpret_cast<const float*>(bytes.data());
  EXPECT_TRUE(opened.values() == std::vector<double>(floats, floats + bytes.size() / 4));
}

}  // namespace
}  // namespace hearth::amica
