#include "amica/fit/sphering.h"

#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <Eigen/SVD>

#include "base/arithmetic.h"

namespace hearth::amica {
namespace {

constexpr int64_t read_samples = 8 * Passes::run_unit;
constexpr int most_channels = 2048;

MatrixXd read_run(const SampleSource& source, int64_t first) {
  MatrixXd x(source.channels(), std::min(read_samples, source.samples() - first));
  source.read(first, {x.data(), static_cast<size_t>(x.size())});
  return x;
}

void require_finite(const MatrixXd& x, int64_t first) {
  for (int64_t i = 0; i < x.size(); ++i) {
    if (std::abs(x(i)) < 1e100) continue;
    fail(
        "channel {} is {} at sample {}, both counted from 1; mend or remove that part of the "
        "recording",
        i % x.rows() + 1, x(i), first + i / x.rows() + 1);
  }
}

struct Moments {
  VectorXd mean;
  MatrixXd covariance;
  int64_t repeats = 0;  // samples that are the same as the one before
};

/// Sums are taken about a rough mean, which a large offset would otherwise drown, and in fixed
/// parts.
Moments moments_of(const SampleSource& source, ThreadPool& threads, Progress& progress) {
  const int channels = source.channels();
  const VectorXd rough = read_run(source, source.samples() / 2 / read_samples * read_samples)
                             .rowwise()
                             .mean()
                             .unaryExpr([](double x) { return std::isfinite(x) ? x : 0; });
  const int64_t runs = divide_up(source.samples(), read_samples);
  const Moments none{VectorXd::Zero(channels), MatrixXd::Zero(channels, channels)};
  std::vector<Moments> parts(std::min<int64_t>(runs, channels > 512 ? 8 : 32), none);
  for (int64_t round = 0; round < runs; round += std::ssize(parts)) {
    progress.throw_if_cancelled();
    threads.for_each(static_cast<int>(std::min<int64_t>(std::ssize(parts), runs - round)),
                     [&](int i) {
                       MatrixXd x = read_run(source, (round + i) * read_samples);
                       require_finite(x, (round + i) * read_samples);
                       for (int t = 1; t < x.cols(); ++t)
                         parts[i].repeats += x.col(t) == x.col(t - 1) ? 1 : 0;
                       x.colwise() -= rough;
                       parts[i].mean += x.rowwise().sum();
                       parts[i].covariance.selfadjointView<Eigen::Lower>().rankUpdate(x);
                     });
  }
  Moments all = none;
  const auto count = static_cast<double>(source.samples());
  for (const Moments& part : parts) {
    all.mean += part.mean / count;
    all.covariance += part.covariance / count;
    all.repeats += part.repeats;
  }
  all.covariance =
      MatrixXd(all.covariance.selfadjointView<Eigen::Lower>()) - all.mean * all.mean.transpose();
  all.mean += rough;
  return all;
}

/// The eigenvalues that stand above both `mineig` and the rounding of the samples.
int rank_of(const VectorXd& eigenvalues, const Moments& moments, const SampleSource& source,
            const Settings& settings) {
  // `mineig` is meant for microvolts. In a larger unit it would cut off real components.
  const double asked = settings.mineig * std::min(eigenvalues[0], 1.0);
  const double float32_rounding = 2e-14 * (eigenvalues[0] + moments.mean.squaredNorm());
  const double least = std::max({asked, float32_rounding, 2 * source.rounding_variance()});
  return static_cast<int>((eigenvalues.array() > least).count());
}

/// Sets the pseudo-inverse, and returns the sum of the logarithms of the singular values.
double invert(Sphering& sphering) {
  const Eigen::HouseholderQR<MatrixXd> factors(sphering.matrix.transpose());
  const auto n = sphering.matrix.rows();
  sphering.maps =
      factors.solve(MatrixXd::Identity(sphering.matrix.cols(), sphering.matrix.cols())).transpose();
  return factors.matrixQR().diagonal().head(n).array().abs().log().sum();
}

/// The orthogonal matrix nearest to a square one.
MatrixXd nearest_rotation(const MatrixXd& x) {
  const Eigen::JacobiSVD<MatrixXd, Eigen::NoQRPreconditioner> parts(
      x, Eigen::ComputeFullU | Eigen::ComputeFullV);
  return parts.matrixU() * parts.matrixV().transpose();
}

MatrixXd given_sphere(const Decomposition& start, int channels) {
  if (std::ssize(start.sphere) != int64_t{channels} * channels)
    fail("the S that is loaded has {} numbers, and {} channels need {}", start.sphere.size(),
         channels, channels * channels);
  const auto whole = matrix_in(start.sphere, channels);
  int rows = channels;
  while (rows > 1 && whole.row(rows - 1).isZero(0)) --rows;
  return whole.topRows(rows);
}

void warn_of_weak_data(const SampleSource& source, const Moments& moments, int components,
                       Progress& progress) {
  const int64_t wanted = int64_t{20} * components * components;
  if (source.samples() < wanted) {
    progress.note(
        fmt::format("warning: {} samples are few for {} components, which usually need {} or more",
                    source.samples(), components, wanted));
  }
  if (moments.repeats >= std::max<int64_t>(source.samples() / 1000, 20)) {
    progress.note(
        fmt::format("warning: {} samples only repeat the one before. A flat stretch draws a "
                    "mixture term to itself, so cut it out",
                    moments.repeats));
  }
}

}  // namespace

Sphering find_sphering(const SampleSource& source, const Settings& settings,
                       const Decomposition& start, ThreadPool& threads, Progress& progress) {
  const int channels = source.channels();
  if (channels < 1 || channels > most_channels)
    fail("the recording has {} channels, and Hearth takes 1 to {}", channels, most_channels);
  if (source.samples() <= std::min(channels, settings.pcakeep))
    fail("{} samples are too few for {} components; there must be more samples, and best many more",
         source.samples(), std::min(channels, settings.pcakeep));
  if (!start.mean.empty() && std::ssize(start.mean) != channels)
    fail("the mean that is loaded has {} numbers, and there are {} channels", start.mean.size(),
         channels);

  const Moments moments = moments_of(source, threads, progress);
  Sphering sphering{!start.mean.empty() ? VectorXd(matrix_in(start.mean, channels))
                    : settings.do_mean  ? moments.mean
                                        : VectorXd::Zero(channels)};
  const VectorXd left_over = moments.mean - sphering.mean;
  const MatrixXd covariance = moments.covariance + left_over * left_over.transpose();
  const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(covariance);
  const VectorXd eigenvalues = solver.eigenvalues().reverse();
  sphering.eigenvalues = items_of(eigenvalues);
  const int rank = rank_of(eigenvalues, moments, source, settings);
  if (rank == 0)
    fail(
        "no channel of the recording varies, or mineig is too large; there is nothing to "
        "decompose");

  if (!start.sphere.empty()) {
    sphering.matrix = given_sphere(start, channels);
  } else if (!settings.do_sphere) {
    if (rank < channels)
      fail("the {} channels have a rank of only {}, which do_sphere 0 cannot fit; use do_sphere 1",
           channels, rank);
    sphering.matrix = covariance.diagonal().cwiseSqrt().cwiseInverse().asDiagonal();
  } else {
    const int n = std::min(rank, settings.pcakeep);
    if (n < std::min(channels, settings.pcakeep))
      progress.note(
          fmt::format("the {} channels have rank {}, as after an average reference or an "
                      "interpolation, so there are {} components",
                      channels, rank, n));
    const MatrixXd vectors = solver.eigenvectors().rowwise().reverse().leftCols(n);
    sphering.matrix =
        eigenvalues.head(n).cwiseSqrt().cwiseInverse().asDiagonal() * vectors.transpose();
    if (settings.do_approx_sphere)
      sphering.matrix =
          (n == channels ? vectors : nearest_rotation(vectors.topRows(n))) * sphering.matrix;
  }
  // Without sphering, the Fortran program counts only half, and likelihoods are to compare with
  // its.
  sphering.log_determinant = invert(sphering) * (settings.do_sphere ? 1 : 0.5);
  if (!std::isfinite(sphering.log_determinant))
    fail("the S that is loaded is singular, or not finite");
  warn_of_weak_data(source, moments, static_cast<int>(sphering.matrix.rows()), progress);
  return sphering;
}

void store_sphered(const SampleSource& source, const Sphering& sphering, Passes& passes,
                   ThreadPool& threads, Progress& progress) {
  const int64_t runs = divide_up(source.samples(), read_samples);
  std::vector<MatrixXd> sphered(size_t{2} * threads.threads());
  for (int64_t round = 0; round < runs; round += std::ssize(sphered)) {
    progress.throw_if_cancelled();
    const auto count = static_cast<int>(std::min<int64_t>(std::ssize(sphered), runs - round));
    threads.for_each(count, [&](int i) {
      MatrixXd x = read_run(source, (round + i) * read_samples);
      x.colwise() -= sphering.mean;
      sphered[i].noalias() = sphering.matrix * x;
    });
    for (int i = 0; i < count; ++i)
      passes.store((round + i) * read_samples,
                   {sphered[i].data(), static_cast<size_t>(sphered[i].size())});
  }
}

}  // namespace hearth::amica
