#include "amica/results/matrix.h"

#include <Eigen/QR>

namespace hearth::amica {
namespace {

Eigen::Map<const Eigen::MatrixXd> for_eigen(const Matrix& matrix) {
  return {matrix.values.data(), matrix.rows, matrix.columns};
}

Matrix from_eigen(const Eigen::MatrixXd& matrix) {
  Matrix copy(matrix.rows(), matrix.cols());
  std::copy_n(matrix.data(), matrix.size(), copy.values.begin());
  return copy;
}

}  // namespace

Matrix operator*(const Matrix& left, const Matrix& right) {
  return from_eigen(for_eigen(left) * for_eigen(right));
}

Matrix pseudo_inverse(const Matrix& matrix) {
  return from_eigen(for_eigen(matrix).completeOrthogonalDecomposition().pseudoInverse());
}

}  // namespace hearth::amica
