#include <cmath>

#include "amica/recordings/helpers.h"

namespace hearth::amica {
namespace {

/// The known signal, each row made from `row`: {0} is the index, {1} the time, {2} that in ms.
std::string known_table(std::string text, std::string_view row) {
  for (int t = 0; t < 60; ++t) {
    text += fmt::format(fmt::runtime(row), t, t / 20.0, t * 50, known_value(0, t),
                        known_value(1, t), known_value(2, t));
  }
  return text;
}

std::string as_utf16(std::string_view ascii) {
  std::string text = "\xFF\xFE";
  for (const char c : ascii) text += {c, '\0'};
  return text;
}

TEST(Tables, HoweverTheyAreSavedTheyGiveTheSameSamples) {
  const test::TempDir folder;
  const std::string clean = known_table("Fz,C3,O2\n", "{3},{4},{5}\n");
  for (const std::string& text : {
           clean,
           "\xEF\xBB\xBF" + with_replaced(clean, "\n", "\r\n"),
           with_replaced(clean, "\n", "\r"),
           as_utf16(with_replaced(clean, ",", "\t")),
           with_replaced(with_replaced(clean, ",", ";"), ".", ","),
           with_replaced(clean, ",", ", "),
           "Subject 12,,,\n\n" + with_replaced(clean, "\n", ",\n") + ",,,\n",
           "sep=,\n" + clean.substr(0, clean.size() - 1),
           known_table("# Fz C3 O2\n", "{3:12.4e} {4:12.4e} {5:12.4e}\n"),
           known_table("\"Fz\",\"C3\",\"O2\"\nuV,uV,uV\n", "\"{3}\",\"{4}\",\"{5}\"\n"),
           known_table(",Fz,C3,O2,Marker\n", "{0},{3},{4},{5},0\n"),
           known_table("Fz C3 O2\n", "\"{0}\" {3} {4} {5}\n"),
           known_table("condition,Fz,C3,O2,note\n", "\"eyes, shut\",{3},{4},{5},\n"),
       }) {
    SCOPED_TRACE(text.substr(0, 60));
    const Opened opened(folder.write("my table.csv", text));
    expect_known_signal(*opened.samples);
    EXPECT_EQ(opened.names(), "Fz C3 O2");
    EXPECT_EQ(opened.sampling_rate, 0);
  }
  for (const char* header : {"", "0,1,2\n", "Resting state\n"})
    expect_known_signal(
        *Opened(folder.write("a.csv", known_table(header, "{3},{4},{5}\n"))).samples);
}

TEST(Tables, ATimeColumnOrRowGivesTheRate) {
  const test::TempDir folder;
  std::string in_rows = "Time";
  for (int t = 0; t < 60; ++t) in_rows += fmt::format(",{}", t * 50 - 100);
  for (int channel = 0; channel < 3; ++channel) {
    in_rows += std::array{"\nFz", "\nC3", "\nO2"}[channel];
    for (int t = 0; t < 60; ++t) in_rows += fmt::format(",{}", known_value(channel, t));
  }
  for (const std::string& text : {known_table("Time (s),Fz,C3,O2\n", "{1},{3},{4},{5}\n"),
                                  known_table(",time,Fz,C3,O2\n", "{0},{2},{3},{4},{5}\n"),
                                  known_table("Zeit,Fz,C3,O2\n", "{1},{3},{4},{5}\n"), in_rows}) {
    SCOPED_TRACE(text.substr(0, 60));
    const Opened opened(folder.write("a.csv", text));
    expect_known_signal(*opened.samples);
    EXPECT_EQ(opened.names(), "Fz C3 O2");
    EXPECT_EQ(opened.sampling_rate, 20);
  }
}

TEST(Tables, RoundingVarianceIsThatOfTheActualErrors) {
  const test::TempDir folder;
  for (const char* format : {"{:.2f}", "{:.4g}", "{:.3e}", "{:.0f}"}) {
    std::string text;
    double squares = 0;
    for (int i = 0; i < 4000; ++i) {
      const double value = 150 * std::sin(i * i + 0.5);
      const std::string cell = fmt::format(fmt::runtime(format), value);
      squares += std::pow(std::stod(cell) - value, 2) / 4000;
      text += cell + (i % 2 == 0 ? ',' : '\n');
    }
    EXPECT_NEAR(Opened(folder.write("a.csv", text)).samples->rounding_variance() / squares, 1, 0.1)
        << format;
  }
}

TEST(Tables, BadCellsAreNamed) {
  const test::TempDir folder;
  const std::string clean = known_table("Fz,C3,O2\n", "{3},{4},{5}\n");
  for (const char* row : {"1.5,NaN,2\n", "1.5,,2\n", "1.5,#N/A,2\n"}) {
    const fs::path path = folder.write("a.csv", clean + row);
    EXPECT_ERROR(Opened{path}, "C3 is NaN, empty or not a number at sample 61 (line 62)");
    EXPECT_EQ(Opened(path, {.excluded = {"C3"}}).samples->samples(), 61);
  }
  EXPECT_ERROR(Opened{folder.write("a.csv", clean + "#N/A,2,7\n")}, "Fz is NaN");
  EXPECT_ERROR(Opened{folder.write("a.csv", clean + "1,2,3,4\n")}, "line 62 has 4 cells");
  for (const char* text : {"", "Fz,C3,O2\n"})
    EXPECT_ERROR(Opened{folder.write("a.csv", text)}, "a.csv holds no table of numbers");
}

}  // namespace
}  // namespace hearth::amica
