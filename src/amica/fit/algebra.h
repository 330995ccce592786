#pragma once

#include <Eigen/Core>
#include <vector>

#include "base/arithmetic.h"
#include "base/thread_pool.h"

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

/// Calls body(first, count) for fixed runs of columns, so that no result depends on the threads. A
/// GPU's pass would otherwise wait about as long for the host's square matrices as they for it.
void for_columns(ThreadPool& threads, int columns, const auto& body) {
  constexpr int run = 16, fewest_to_share = 64;
  if (columns < fewest_to_share) return body(0, columns);
  threads.for_each(divide_up(columns, run),
                   [&](int i) { body(i * run, std::min(run, columns - i * run)); });
}

}  // namespace hearth::amica
