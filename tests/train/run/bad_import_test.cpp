#include <cstring>

#include "train/exchange/foreign_file.h"

// These are apart from the tests of exchange/, so that the sanitizers need not build the engine.

namespace hearth::test {
namespace {

using BadImport = Import;

TEST_P(BadImport, NamesWhereAFileIsCut) {
  size_t start = sizeof(int32_t);
  for (const auto& [name, end] : foreign.ends) {
    for (const size_t size : {start, (start + end) / 2, end - 1}) {
      EXPECT_THAT([&] { read(foreign.bytes.substr(0, size)); },
                  testing::ThrowsMessage<Error>(testing::AllOf(
                      testing::HasSubstr("model.bin"),
                      testing::HasSubstr(fmt::format("it has {} bytes, and {} would end at {};",
                                                     size, name, end)))));
    }
    start = end;
  }
  EXPECT_ERROR(read(""), "model.bin is empty");
  EXPECT_ERROR(read(foreign.bytes.substr(0, 3)), "it has 3 bytes");
  EXPECT_ERROR(read(foreign.bytes + "x"), fmt::format("ends at {}", foreign.bytes.size()));
}

TEST_P(BadImport, RefusesAbsurdSizes) {
  const auto changed = [&](size_t offset, int32_t value) {
    std::string bytes = foreign.bytes;
    std::memcpy(&bytes[offset], &value, sizeof(value));
    return bytes;
  };
  for (const size_t offset : foreign.size_fields) {
    // The last two are in range for some fields, so that only the file's size speaks against them.
    for (const int32_t value : {0, -1, INT32_MAX, INT32_MIN, 1 << 30, 1 << 17, 1 << 12}) {
      if (offset == foreign.context_field && value > 0 && value <= 1 << 17) continue;
      EXPECT_ERROR(read(changed(offset, value)), "model.bin is not") << value << " at " << offset;
    }
  }
}

TEST_P(BadImport, RefusesAWeightThatIsNotANumber) {
  const auto& [name, end] = foreign.ends[1];
  EXPECT_ERROR(read(std::string(foreign.bytes).replace(end - 4, 4, 4, '\xFF')),
               name + " holds NaN");
}

INSTANTIATE_TEST_SUITE_P(Formats, BadImport, testing::ValuesIn(foreign_formats),
                         [](const auto& test) { return std::string(test.param); });

}  // namespace
}  // namespace hearth::test
