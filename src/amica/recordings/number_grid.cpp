#include "amica/recordings/number_grid.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "amica/recordings/text_fields.h"
#include "base/error.h"
#include "base/strings.h"

namespace hearth::amica {
namespace {

using Cells = std::vector<std::string_view>;

struct TableLine {
  std::string_view text;
  int64_t number;
};

/// Those with something in them besides separators.
std::vector<TableLine> filled_lines(std::string_view text) {
  const char ending = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  std::vector<TableLine> lines;
  for (size_t at = 0, number = 1; at < text.size(); ++number) {
    const std::string_view line = text.substr(at, text.find(ending, at) - at);
    if (line.find_first_not_of(" \t\r,;\"\x1A") != std::string_view::npos)
      lines.push_back({line, static_cast<int64_t>(number)});
    at += line.size() + 1;
  }
  return lines;
}

/// Without their quotes, and without the empty cells at the end. A run of spaces separates once.
Cells split_cells(std::string_view line, char separator) {
  Cells cells;
  bool quoted = false;
  for (size_t from = 0, at = 0; at <= line.size(); ++at) {
    if (at < line.size() && line[at] == '"') quoted = !quoted;
    if (at < line.size() && (quoted || line[at] != separator)) continue;
    std::string_view cell = trim_ascii(line.substr(from, at - from));
    from = at + 1;
    if (cell.empty() && separator == ' ') continue;
    if (cell.size() >= 2 && cell.front() == '"' && cell.back() == '"')
      cell = trim_ascii(cell.substr(1, cell.size() - 2));
    cells.push_back(cell);
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

struct TableShape {
  char separator = ',';
  size_t width = 0;
  std::vector<size_t> numeric;  // the columns that hold numbers
};

/// Judges by a few lines of the later half, where no header is. The right separator is the one that
/// yields most numbers; the comma comes last, as it may be the decimal mark.
TableShape find_table_shape(const std::vector<TableLine>& lines) {
  const size_t half = lines.size() / 2, probes = std::min<size_t>(9, lines.size() - half);
  TableShape best;
  for (const char separator : {'\t', ';', '|', ' ', ','}) {
    std::vector<size_t> votes;
    for (size_t probe = 0; probe < probes; ++probe) {
      const Cells cells =
          split_cells(lines[half + probe * (lines.size() - half) / probes].text, separator);
      votes.resize(std::max(votes.size(), cells.size()));
      for (size_t i = 0; i < cells.size(); ++i) votes[i] += parse_decimal(cells[i]).has_value();
    }
    TableShape shape{separator, votes.size(), {}};
    for (size_t i = 0; i < votes.size(); ++i)
      if (2 * votes[i] > probes) shape.numeric.push_back(i);
    if (shape.numeric.size() > best.numeric.size()) best = std::move(shape);
  }
  return best;
}

/// A row of samples is mostly numbers, and not the mere count 0, 1, 2 or 1, 2, 3 of a header.
bool is_row_of_samples(const Cells& cells, const TableShape& shape) {
  size_t numbers = 0, counted = 0;
  double previous = NAN;
  for (const size_t column : shape.numeric) {
    const auto value = column < cells.size() ? parse_decimal(cells[column]) : std::nullopt;
    if (!value) continue;
    const bool counts = ++numbers == 1 ? *value == 0 || *value == 1 : *value == previous + 1;
    counted += counts && cells[column].find_first_of(".,") == std::string_view::npos;
    previous = *value;
  }
  return 2 * numbers > shape.numeric.size() && (numbers < 3 || counted < numbers);
}

/// A row may also begin with a spreadsheet's error, such as #N/A, and must not vanish for that.
bool is_comment(std::string_view line, const TableShape& shape) {
  if (line[0] != '#' && line[0] != '%') return false;
  return line[1] < 'A' || line[1] > 'Z' ||
         !is_row_of_samples(split_cells(line, shape.separator), shape);
}

/// The last line above the samples that names the columns; a row of units repeats itself too much.
Cells find_table_header(std::span<const TableLine> above, const TableShape& shape) {
  for (auto line = above.rbegin(); line != above.rend(); ++line) {
    Cells cells =
        split_cells(line->text.substr(line->text.find_first_not_of("#%")), shape.separator);
    if (cells.size() + 1 < shape.width || cells.size() <= shape.numeric.size() / 2) continue;
    if (2 * std::set(cells.begin(), cells.end()).size() <= cells.size()) continue;
    if (cells.size() < shape.width) cells.insert(cells.begin(), "");  // R does not name row names
    return cells;
  }
  return {};
}

int8_t last_digit_of(std::string_view number) {
  const size_t mark = std::min(number.find_first_of("eE"), number.size());
  const size_t point = number.find_first_of(".,");
  double power = point < mark ? -static_cast<double>(mark - point - 1) : 0;
  if (mark < number.size()) power += parse_decimal(number.substr(mark + 1)).value_or(0);
  return static_cast<int8_t>(std::clamp(power, -127.0, 127.0));
}

}  // namespace

NumberGrid read_number_grid(const fs::path& path) {
  const std::string text = as_utf8(read_file(path, uint64_t{1} << 34));
  std::vector<TableLine> lines = filled_lines(text);
  std::erase_if(lines, [](const TableLine& line) {
    return line.text.find_first_not_of("#%") == std::string_view::npos;
  });
  const TableShape shape = find_table_shape(lines);
  const auto first = std::ranges::find_if(lines, [&](const TableLine& line) {
    return !is_comment(line.text, shape) &&
           is_row_of_samples(split_cells(line.text, shape.separator), shape);
  });
  if (first == lines.end())
    fail("{} holds no table of numbers; save a row for each sample and a column for each channel",
         path.string());

  NumberGrid grid;
  grid.columns = std::ssize(shape.numeric);
  Cells header = find_table_header({lines.begin(), first}, shape);
  header.resize(std::max(header.size(), shape.width));
  std::optional<size_t> names_column;
  for (size_t i = 0; i < header.size(); ++i) {
    if (std::ranges::binary_search(shape.numeric, i)) {
      grid.column_names.emplace_back(header[i]);
    } else if (!header[i].empty() || i < shape.numeric.front()) {
      grid.text_columns.push_back(header[i].empty() ? std::to_string(i + 1)
                                                    : std::string(header[i]));
      if (!names_column && i < shape.numeric.front()) names_column = i;
    }
  }
  // Each number takes two bytes at least, which bounds this for a table of ragged lines.
  grid.values.reserve(std::min((lines.end() - first) * shape.numeric.size(), text.size() / 2));
  for (const TableLine& line : std::span(first, lines.end())) {
    if (is_comment(line.text, shape)) continue;
    Cells cells = split_cells(line.text, shape.separator);
    if (cells.size() > header.size() || cells.size() < shape.numeric.back()) {
      fail("{}: line {} has {} cells where the others have {}; mend or remove it", path.string(),
           line.number, cells.size(), shape.width);
    }
    cells.resize(header.size());
    for (const size_t column : shape.numeric) {
      const double value = parse_decimal(cells[column]).value_or(NAN);
      grid.values.push_back(value);
      grid.last_digits.push_back(std::isfinite(value) ? last_digit_of(cells[column]) : int8_t{0});
    }
    if (names_column) grid.row_names.emplace_back(cells[*names_column]);
    grid.lines.push_back(line.number);
  }
  grid.rows = std::ssize(grid.lines);
  return grid;
}

}  // namespace hearth::amica
