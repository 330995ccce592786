#include "amica/recordings/highpass.h"

#include "amica/recordings/helpers.h"

namespace hearth::amica {
namespace {

using testing::HasSubstr;

TEST(Highpass, MatchesSciPyHoweverItIsRead) {
  Opened drifting(recording_fixture("drifting.npy"));
  const auto filtered =
      highpass(std::move(drifting.samples), 0.5 / 100, std::array{int64_t{1200}}, drifting);
  const std::vector<double> whole = read_in_pieces(*filtered, 1300);
  EXPECT_THAT(whole, testing::Pointwise(testing::DoubleNear(2e-6),
                                        Opened(recording_fixture("filtered.npy")).values()));
  for (const int piece : {1, 37, 512}) EXPECT_TRUE(read_in_pieces(*filtered, piece) == whole);
}

// The first epoch of one file is what comes before the boundary event in the other.
TEST(Highpass, NothingCrossesAnEpochOrABoundary) {
  const auto epochs = Opened(recording_fixture("epochs.set"), {.highpass = 1}).values();
  const auto stretches = Opened(recording_fixture("struct.set"), {.highpass = 1}).values();
  EXPECT_EQ(std::ranges::mismatch(epochs, stretches).in1 - epochs.begin(), 20 * 3);
}

TEST(Highpass, NeedsARateAndACutoffBelowHalfOfIt) {
  EXPECT_ERROR(Opened(recording_fixture("rows.npy"), {.highpass = 1}), "sampling rate");
  EXPECT_ERROR(Opened(recording_fixture("struct.set"), {.highpass = 10}), "between 0 and 10");
}

TEST(Highpass, IsSuggestedOnlyForDrift) {
  const fs::path path = recording_fixture("drifting.npy");
  EXPECT_THAT(Opened(path, {.sampling_rate = 100}).said, HasSubstr("--highpass 1"));
  EXPECT_THAT(Opened(path, {.sampling_rate = 100, .highpass = 1}).said, Not(HasSubstr("drifts")));
  EXPECT_THAT(Opened(recording_fixture("rows.npy"), {.sampling_rate = 14}).said,
              Not(HasSubstr("drifts")));
}

}  // namespace
}  // namespace hearth::amica
