#pragma once

#include <algorithm>
#include <cstring>

#include "amica/fit/algebra.h"
#include "amica/fit/fit.h"
#include "base/file.h"
#include "base/system.h"
#include "support/helpers.h"

namespace hearth::amica {

/// A column a sample.
class InMemory final : public SampleSource {
 public:
  explicit InMemory(MatrixXd samples, double rounding = 0)
      : x_(std::move(samples)), rounding_(rounding) {}

  int channels() const override { return static_cast<int>(x_.rows()); }
  int64_t samples() const override { return x_.cols(); }
  double rounding_variance() const override { return rounding_; }
  void read(int64_t first, std::span<double> out) const override {
    std::copy_n(x_.data() + first * x_.rows(), out.size(), out.begin());
  }

 private:
  MatrixXd x_;
  double rounding_;
};

struct Notes final : Progress {
  void note(std::string_view line) override { text += std::string(line) + "\n"; }

  std::string text;
};

/// That which HEARTH_TEST_DEVICE names, or the CPU.
inline DeviceOptions tested_device(Precision precision) {
  return {environment("HEARTH_TEST_DEVICE").value_or("cpu"), precision, 2};
}

inline bool tests_float64() {
  return tested_device(Precision::Full).name != "vulkan";
}

/// Those that the device has, the finest first.
inline std::vector<Precision> tested_precisions() {
  if (!tests_float64()) return {Precision::Fast};
  return {Precision::Full, Precision::Fast};
}

struct Fitted : Decomposition {
  std::vector<Iteration> iterations;
  std::vector<double> sample_likelihoods;
  std::string notes;
};

inline Fitted fitted(const SampleSource& source, const Settings& settings,
                     const Decomposition& start = {},
                     Precision precision = tested_precisions().front()) {
  Notes notes;
  Fit fit(source, settings, start, tested_device(precision), notes);
  std::vector<Iteration> iterations;
  while (fit.stop() == Stop::Running) iterations.push_back(fit.step());
  return {fit.decomposition(), iterations, fit.sample_likelihoods(), notes.text};
}

/// The absolute cosines of rows that are matched one to one, the closest first.
inline VectorXd matched_cosines(const MatrixXd& a, const MatrixXd& b) {
  MatrixXd cosines = (a.rowwise().normalized() * b.rowwise().normalized().transpose()).cwiseAbs();
  VectorXd matched(a.rows());
  for (double& best : matched) {
    Eigen::Index row = 0, column = 0;
    best = cosines.maxCoeff(&row, &column);
    cosines.row(row).setConstant(-1);
    cosines.col(column).setConstant(-1);
  }
  return matched;
}

}  // namespace hearth::amica
