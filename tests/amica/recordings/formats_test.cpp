#include <cmath>
#include <cstring>

#include "amica/recordings/helpers.h"
#include "amica/recordings/standard_positions.h"

namespace hearth::amica {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Recordings, EveryFormatGivesTheSignalThatWasWritten) {
  for (const char* name : {"struct.set", "old.set", "epochs.set", "hdf5.set", "status.bdf",
                           "int16.vhdr", "float32.vhdr"}) {
    SCOPED_TRACE(name);
    const Opened opened(recording_fixture(name));
    expect_known_signal(*opened.samples);
    EXPECT_EQ(opened.names(), "Fz C3 O2");
    EXPECT_EQ(opened.sampling_rate, 20);
  }
  for (const char* name : {"rows.npy", "columns.npy", "fortran.npy"}) {
    SCOPED_TRACE(name);
    expect_known_signal(*Opened(recording_fixture(name)).samples);
  }
}

TEST(Recordings, OnlyIntegersCarryRoundingNoise) {
  for (const char* name : {"status.bdf", "int16.vhdr"})
    EXPECT_NEAR(Opened(recording_fixture(name)).samples->rounding_variance(), 0.25 * 0.25 / 12,
                1e-12);
  EXPECT_EQ(Opened(recording_fixture("float32.vhdr")).samples->rounding_variance(), 0);
}

TEST(Recordings, MixedRatesAreNamedWithACureThatWorks) {
  const fs::path path = recording_fixture("mixed.edf");
  EXPECT_ERROR(Opened{path}, "Resp at 5 Hz, and the other 3 at 20 Hz; add --exclude \"Resp\"");
  const Opened opened(path, {.excluded = {"Resp"}});
  expect_known_signal(*opened.samples);
  EXPECT_THAT(opened.said, HasSubstr("status channels: EDF Annotations"));
  EXPECT_THAT(opened.said, HasSubstr("converted C3 to microvolts"));
}

TEST(Recordings, AGapInAnEdfStartsANewStretch) {
  const test::TempDir folder;
  const std::string gapped = with_replaced(
      with_replaced(fixture_bytes("mixed.edf"), "EDF+C", "EDF+D"), "+2\x14\x14", "+9\x14\x14");
  EXPECT_THAT(Opened(folder.write("a.edf", gapped), {.excluded = {"Resp"}}).said,
              HasSubstr("in 2 stretches"));
}

TEST(Recordings, ChannelsAreChosenByName) {
  const fs::path path = recording_fixture("status.bdf");
  const Opened opened(path, {.channels = {"o2", "C3", "Fz"}, .excluded = {"C3"}});
  EXPECT_EQ(opened.names(), "Fz O2");
  EXPECT_EQ(opened.channels[1].index, 2);
  EXPECT_NEAR(opened.values()[11], known_value(2, 5), 1e-9);
  EXPECT_ERROR(Opened(path, {.excluded = {"EOG"}}),
               "no channel 'EOG'; its channels are Fz, C3, O2, Status");
  EXPECT_ERROR(Opened(path, {.channels = {"Fz"}, .excluded = {"Fz"}}), "is left to fit");
}

TEST(Recordings, BrainVisionMayBeVectorizedOrText) {
  const test::TempDir folder;
  const std::string header = with_replaced(fixture_bytes("float32.vhdr"), ",0.25,", ",1,") +
                             "\n[Coordinates]\nCh1=1,90,90\nCh2=1,-90,0\nCh3=0,0,0\n";
  folder.write("v.eeg", fixture_bytes("old.dat"));
  const Opened vectorized(
      folder.write("v.vhdr", with_replaced(header, "=MULTIPLEXED", "=VECTORIZED")));
  expect_known_signal(*vectorized.samples);
  EXPECT_EQ(vectorized.sampling_rate, 20);
  EXPECT_NEAR(vectorized.channels[0].position.value()[0], 1, 1e-12);  // the nose
  EXPECT_NEAR(vectorized.channels[1].position.value()[1], 1, 1e-12);  // the left ear
  EXPECT_FALSE(vectorized.channels[2].position);

  std::string text = "Fz C3 O2\n";
  for (int i = 0; i < 180; ++i)
    text += fmt::format("{}{}", known_value(i % 3, i / 3), i % 3 == 2 ? '\n' : ' ');
  folder.write("t.eeg", text);
  folder.write("t.vmrk", "[Marker Infos]\nMk1=New Segment,,1,1,0\nMk2=New Segment,,31,1,0\n");
  const Opened ascii(folder.write("t.vhdr", with_replaced(header, "=BINARY", "=ASCII")));
  expect_known_signal(*ascii.samples);
  EXPECT_THAT(ascii.said, HasSubstr("in 2 stretches"));
}

TEST(Recordings, RawFilesAreJoinedAndMustHaveTheirSize) {
  const test::TempDir folder;
  std::string bytes = fixture_bytes("struct.fdt");
  const fs::path head = folder.write("a", bytes.substr(0, 120)),
                 tail = folder.write("b", bytes.substr(120));
  expect_known_signal(*open_raw_files({{head, 10}, {tail, 50}}, 3, false));
  EXPECT_ERROR(open_raw_files({{head, 11}}, 3, false),
               "has 120 bytes, but 3 channels by 11 samples of 4 bytes take 132");
  const float missing = NAN;
  std::memcpy(&bytes[4 * (3 * 40 + 1)], &missing, 4);
  EXPECT_ERROR(read_in_pieces(*open_raw_files({{folder.write("c", bytes), 60}}, 3, false), 7),
               "channel 2 is NaN at sample 41");
}

TEST(Recordings, ACutFileIsNamedInSilence) {
  const test::TempDir folder;
  testing::internal::CaptureStderr();
  for (const std::string name :
       {"struct.set", "epochs.set", "hdf5.set", "status.bdf", "rows.npy"}) {
    const std::string bytes = fixture_bytes(name);
    for (const size_t size : {size_t{0}, size_t{11}, size_t{100}, size_t{300}, bytes.size() - 9})
      EXPECT_ERROR(Opened{folder.write(name, bytes.substr(0, size))}, name) << size;
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(Recordings, AnAbsurdHeaderIsNamed) {
  const test::TempDir folder;
  const auto changed = [&](const char* name, const char* from, const char* to) {
    return folder.write(name, with_replaced(fixture_bytes(name), from, to));
  };
  EXPECT_ERROR(Opened{changed("rows.npy", "(3, 60), }   ", "(9e9, 9e9), }")}, "is not the shape");
  EXPECT_ERROR(Opened{changed("rows.npy", "<f8", "<c8")}, "type '<c8'");
  EXPECT_ERROR(Opened{changed("status.bdf", "20      ", "-20     ")}, "a record of Fz as -20");
  EXPECT_ERROR(Opened{changed("status.bdf", "-2000   ", "2000    ")}, "Fz has no valid range");
  EXPECT_ERROR(Opened{changed("int16.vhdr", "Channels=3", "Channels=0")}, "NumberOfChannels as 0");
  EXPECT_ERROR(Opened{folder.write("struct.set", fixture_bytes("struct.set"))},
               "struct.fdt, which is missing");
}

TEST(Recordings, CompanionsAndNotesAreNotRecordings) {
  const test::TempDir folder;
  for (const char* name : {"a.set", "A.EDF", "a.vhdr", "a.csv"})
    EXPECT_TRUE(is_recording(name)) << name;
  for (const char* name : {"a.fdt", "a.eeg", "._a.set", "sub-1_events.tsv"})
    EXPECT_FALSE(is_recording(name)) << name;
  EXPECT_FALSE(is_recording(folder.write("notes.txt", "Subject 3 blinked a lot.\n")));
  EXPECT_TRUE(is_recording(folder.write("s3.txt", "Fz Cz\n1.5 2.5\n3.5 4.5\n")));
}

// F3 lies 60 degrees from the vertex and 39 from the midline.
TEST(Recordings, StandardNamesHavePositions) {
  const auto at = [](double x, double y, double z) {
    return testing::Optional(
        ElementsAre(DoubleNear(x, 0.06), DoubleNear(y, 0.06), DoubleNear(z, 0.06)));
  };
  EXPECT_THAT(standard_position("Cz"), at(0, 0, 1));
  EXPECT_THAT(standard_position("EEG T4-REF"), at(0, -1, 0));
  EXPECT_THAT(standard_position("F3"), at(0.673, 0.545, 0.5));
  EXPECT_THAT(standard_position("O2.."), at(-0.951, -0.309, 0));
  EXPECT_FALSE(standard_position("Fp1-F7"));
  EXPECT_FALSE(standard_position("C17"));
}

}  // namespace
}  // namespace hearth::amica
