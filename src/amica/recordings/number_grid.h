#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"

namespace hearth::amica {

/// The numbers of a text table, without its title, its header and its columns of text.
struct NumberGrid {
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<double> values;             // row by row; NaN where a cell holds no number
  std::vector<int8_t> last_digits;        // the power of ten of each value's last digit
  std::vector<int64_t> lines;             // of each row, from 1
  std::vector<std::string> column_names;  // each is empty where there is none
  std::vector<std::string> row_names;     // from the first column of text, if there is one
  std::vector<std::string> text_columns;
};

/// Finds the encoding, the separator and the header by itself.
NumberGrid read_number_grid(const fs::path& path);

}  // namespace hearth::amica
