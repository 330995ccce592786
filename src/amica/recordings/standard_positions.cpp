#include "amica/recordings/standard_positions.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string>

#include "base/strings.h"

namespace hearth::amica {
namespace {

/// Clinical files write "EEG Fp1-REF" or "Fc5.", and the older names of four electrodes.
std::string bare_electrode_name(std::string_view label) {
  std::string name = lowercase_ascii(label);
  if (name.starts_with("eeg ")) name.erase(0, 4);
  for (const std::string_view ending :
       {"-ref", "-le", "-avg", "-a1", "-a2", "-m1", "-m2", ".", "."})
    if (name.ends_with(ending)) name.resize(name.size() - ending.size());
  for (const auto& [old, now] : {std::pair{"t3", "t7"}, {"t4", "t8"}, {"t5", "p7"}, {"t6", "p8"}})
    if (name == old) return now;
  return name;
}

}  // namespace

std::optional<std::array<double, 3>> standard_position(std::string_view label) {
  using Row = std::pair<std::string_view, int>;  // in tenths of the way from Cz to the nasion
  static constexpr std::array<Row, 12> rows{{{"fp", 4},
                                             {"af", 3},
                                             {"f", 2},
                                             {"fc", 1},
                                             {"ft", 1},
                                             {"c", 0},
                                             {"t", 0},
                                             {"cp", -1},
                                             {"tp", -1},
                                             {"p", -2},
                                             {"po", -3},
                                             {"o", -4}}};
  static constexpr std::array<std::string_view, 11> columns{"z", "1", "2", "3", "4", "5",
                                                            "6", "7", "8", "9", "10"};
  const std::string name = bare_electrode_name(label);
  const size_t cut = std::min(name.find_first_of("z123456789"), name.size());
  const auto row = std::ranges::find(rows, name.substr(0, cut), &Row::first);
  const auto column = std::ranges::find(columns, name.substr(cut));
  if (row == rows.end() || column == columns.end()) return std::nullopt;
  const int number = static_cast<int>(column - columns.begin());
  const bool is_pole = std::abs(row->second) == 4;  // Fp1 and O1 are on the equator themselves
  if (is_pole && number > 2) return std::nullopt;
  const int steps = (number + 1) / 2 * (is_pole ? 4 : 1);
  const double side = number % 2 == 1 ? 1 : -1, tenth = std::numbers::pi / 10,
               tilt = row->second * std::numbers::pi / 8;
  const double end_x = std::sin(row->second * tenth), end_y = std::cos(row->second * tenth);
  if (steps >= 4) {
    const double drop = (steps - 4) * std::numbers::pi / 8;
    return std::array{end_x * std::cos(drop), side * end_y * std::cos(drop), -std::sin(drop)};
  }
  // A row is the arc from one side of the equator over the midline to the other, cut in eight.
  const double rise_x = std::sin(tilt) - end_x, rise_z = std::cos(tilt),
               height = std::hypot(rise_x, rise_z);
  const double half_arc = 2 * std::atan2(height, end_y), radius = end_y / std::sin(half_arc);
  const double angle = half_arc * steps / 4, risen = 1 - radius * (1 - std::cos(angle)) / height;
  return std::array{end_x + risen * rise_x, side * radius * std::sin(angle), risen * rise_z};
}

}  // namespace hearth::amica
