#pragma once

#include <Eigen/Core>
#include <vector>

namespace hearth::amica {

using Eigen::MatrixXd;
using Eigen::VectorXd;

/// A Decomposition's array as a matrix with this many rows.
inline Eigen::Map<MatrixXd> matrix_in(std::vector<double>& items, int rows) {
  return {items.data(), rows, std::ssize(items) / rows};
}

inline Eigen::Map<const MatrixXd> matrix_in(const std::vector<double>& items, int rows) {
  return {items.data(), rows, std::ssize(items) / rows};
}

inline std::vector<double> items_of(const MatrixXd& matrix) {
  return {matrix.data(), matrix.data() + matrix.size()};
}

}  // namespace hearth::amica
