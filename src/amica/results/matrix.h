#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace hearth::amica {

/// Column by column.
struct Matrix {
  int64_t rows = 0, columns = 0;
  std::vector<double> values;

  Matrix() = default;
  Matrix(int64_t height, int64_t width) : rows(height), columns(width), values(height * width) {}

  double& operator()(int64_t row, int64_t column) { return values[column * rows + row]; }
  double operator()(int64_t row, int64_t column) const { return values[column * rows + row]; }
  std::span<const double> column(int64_t index) const {
    return std::span(values).subspan(index * rows, rows);
  }
};

Matrix operator*(const Matrix& left, const Matrix& right);
Matrix pseudo_inverse(const Matrix& matrix);

}  // namespace hearth::amica
