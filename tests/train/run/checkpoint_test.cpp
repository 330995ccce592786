#include "train/run/checkpoint.h"

#include <cstring>

#include "support/helpers.h"

namespace hearth::train {
namespace {

class Checkpoints : public testing::Test {
 protected:
  Checkpoints() { write_checkpoint(path, saved); }

  std::string bytes() const { return read_file(path, 1 << 20); }

  const test::TempDir folder;
  const fs::path path = folder.path() / "checkpoint.bin";
  const SavedRun saved{{"recipe = \"autoresearch\"\n",
                        "f00d",
                        "a 1 2 adamw\n",
                        {{4.5, 1.25, 1}, {3.1, 0.7, 0.5}},
                        1,
                        0.1,
                        3,
                        {7, -1, 9}},
                       {{{1, 2, 3, 4}, {5, 6, 7, 8}, {9, 10}}}};
};

TEST_F(Checkpoints, ComeBackWhole) {
  EXPECT_EQ(read_checkpoint(path), saved);
}

// The file is what Python's struct, json and zlib made from docs/training.md.
TEST_F(Checkpoints, OfVersionOneStillOpen) {
  EXPECT_EQ(read_checkpoint(test::fixture("train/run/checkpoint-1.bin")), saved);
}

TEST_F(Checkpoints, CutAnywhereOrWithAnyByteChangedAreRefusedByName) {
  const std::string whole = bytes();
  for (size_t at = 0; at < whole.size(); ++at) {
    EXPECT_ERROR(read_checkpoint(folder.write("cut.bin", whole.substr(0, at))), "cut.bin");
    std::string flipped = whole;
    flipped[at] ^= 4;
    EXPECT_ERROR(read_checkpoint(folder.write("flipped.bin", flipped)), "flipped.bin");
  }
  EXPECT_ERROR(read_checkpoint(folder.write("long.bin", whole + "x")), "long.bin is damaged");
  EXPECT_ERROR(read_checkpoint(folder.write("cut.bin", whole.substr(0, whole.size() - 14))),
               "its first moments 16 bytes, and 10 are left");
}

TEST_F(Checkpoints, WithASizeOfZeroOrAHugeOneAreRefused) {
  for (size_t field = 0; field < 6; ++field) {
    for (const uint64_t size : {uint64_t{0}, ~uint64_t{0}, uint64_t{3} << 60, uint64_t{3} << 31}) {
      std::string forged = bytes();
      std::memcpy(&forged[16 + 8 * field], &size, sizeof size);
      EXPECT_ERROR(read_checkpoint(folder.write("forged.bin", forged)), "damaged");
    }
  }
}

TEST_F(Checkpoints, OfALaterVersionSaySo) {
  std::string later = bytes();
  later[8] = 2;
  EXPECT_ERROR(read_checkpoint(folder.write("later.bin", later)), "format version 2");
}

}  // namespace
}  // namespace hearth::train
