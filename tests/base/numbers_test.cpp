#include "base/numbers.h"

#include <bit>
#include <cmath>
#include <random>

#include "support/helpers.h"

namespace hearth {
namespace {

TEST(ReadNumber, TakesOnlyPlainDecimals) {
  const auto read = [](std::string_view text) {
    double value = -1;
    const char* stop = read_number(text.data(), text.data() + text.size(), value).ptr;
    return std::pair(value, static_cast<int>(stop - text.data()));
  };
  EXPECT_EQ(read("-2.5e2x"), std::pair(-250.0, 6));
  EXPECT_EQ(read("0x10"), std::pair(0.0, 1));
  EXPECT_EQ(read("1e999"), std::pair(-1.0, 5));
  for (const char* text : {"", " 1", "+1", "-", "."}) EXPECT_EQ(read(text), std::pair(-1.0, 0));
}

#ifdef __cpp_lib_to_chars
TEST(ReadNumber, AgreesWithTheStandardLibrary) {
  constexpr const char* pieces[] = {"-",   "+",     ".",   "e",   "E",   "0", "1", "7",
                                    "25",  "308",   "324", "e-",  "999", "x", " ", ",",
                                    "inf", "INITY", "NaN", "(a)", "p",   "n"};
  std::mt19937 random(1);
  for (int trial = 0; trial < 20'000; ++trial) {
    std::string text;
    for (size_t left = random() % 7; left > 0; --left) text += pieces[random() % std::size(pieces)];
    const auto format = trial % 4 == 0 ? std::chars_format::fixed : std::chars_format::general;
    const char* end = text.data() + text.size();
    double ours = 3, theirs = 3;
    const auto expected = std::from_chars(text.data(), end, theirs, format);
    ASSERT_TRUE(read_number(text.data(), end, ours, format) == expected) << text;
    if (std::isnan(ours) && std::isnan(theirs)) continue;
    ASSERT_EQ(std::bit_cast<uint64_t>(ours), std::bit_cast<uint64_t>(theirs)) << text;
  }
}
#endif

}  // namespace
}  // namespace hearth
