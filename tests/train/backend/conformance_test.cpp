#include <algorithm>
#include <cmath>
#include <thread>

#include <gtest/gtest.h>

#include "base/system.h"
#include "compute/cpu/instruction_sets.h"
#include "compute/selftest/worst_error.h"
#include "train/backend/checks.h"
#include "train/backend/cpu/backend.h"
#include "train/backend/peaks.h"
#include "train/backend/reference.h"

namespace hearth::cpu::emulated::training {
extern const train::CpuKernels kernels;  // tests/avx512 builds these
}

namespace hearth::train {
namespace {

using selftest::worst_error;

/// The GPU that HEARTH_TEST_DEVICE names, or else the CPU with each instruction set.
std::vector<std::unique_ptr<Backend>> backends_under_test(Precision precision, int threads) {
  std::vector<std::unique_ptr<Backend>> all;
#ifdef HEARTH_EMULATED_AVX512
  all.push_back(make_cpu_backend(cpu::choose_kernels({}), cpu::emulated::training::kernels,
                                 precision, threads));
#else
  const DeviceOptions options{environment("HEARTH_TEST_DEVICE").value_or("cpu"), precision};
  if (names_gpu(options)) {
    Progress silent;
    all.push_back(open_backend(options, silent));
    return all;
  }
  for (const cpu::Kernels& kernels : cpu::runnable_kernels())
    all.push_back(make_cpu_backend(kernels.name, precision, threads));
#endif
  return all;
}

/// Those that only a GPU's many blocks need are left to `hearth selftest`.
std::vector<OperationCheck> short_checks() {
  std::vector<OperationCheck> checks = operation_checks();
  std::erase_if(checks, [](const OperationCheck& check) {
    return check.name.find(", long") != std::string::npos;
  });
  return checks;
}

class TrainingConformance : public testing::TestWithParam<OperationCheck> {};

TEST_P(TrainingConformance, EveryBackendMatchesFloat64) {
  const CheckResults expected = results_on(*make_reference_backend(), GetParam());
  for (const Precision precision : {Precision::Full, Precision::Fast}) {
    for (const auto& backend : backends_under_test(precision, 3)) {
      EXPECT_LE(worst_error(expected, results_on(*backend, GetParam())),
                error_limit(*backend, precision))
          << backend->description();
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Operations, TrainingConformance, testing::ValuesIn(short_checks()),
                         [](const auto& test) {
                           std::string name = test.param.name;
                           std::ranges::replace_if(
                               name, [](char c) { return std::isalnum(c) == 0; }, '_');
                           return name;
                         });

// No operation has scratch that another back end could touch, and no sum depends on the threads.
TEST(TrainingBackends, GiveTheSameBitsSideBySideAndOnAnyThreads) {
  const std::vector<OperationCheck> checks = short_checks();
  const auto run_all = [&](int threads, size_t first) {
    const auto backend = make_cpu_backend({}, Precision::Fast, threads);
    std::vector<CheckResults> results(checks.size());
    for (size_t i = first; i < first + checks.size(); ++i)
      results[i % checks.size()] = results_on(*backend, checks[i % checks.size()]);
    return results;
  };
  const auto alone = run_all(1, 0);
  std::vector<CheckResults> beside;
  std::jthread other([&] { beside = run_all(2, 3); });
  EXPECT_TRUE(run_all(3, 0) == alone);
  other.join();
  EXPECT_TRUE(beside == alone);
}

// A GPU may have no float64, but a total still keeps its 53 bits.
TEST(Totals, AreAddedToInFloat64) {
  for (const auto& backend : backends_under_test(Precision::Full, 1)) {
    Pool pool(*backend);
    const Tensor x = pool.take(1, 256, Item::Float), total = pool.take(1, 1, Item::Double);
    const auto plus_square = [&](double start, float item) {
      std::vector<float> items(x.size());
      items[0] = item;
      upload(*backend, x, items);
      backend->write(total.address, std::as_bytes(std::span(&start, 1)));
      backend->run(SumSquares{x, total});
      return download_doubles(*backend, total)[0];
    };
    for (const double start :
         {0.0, 0.1, -0.1, -9.0, -9.000000001, 7.0, 1e12 / 3, -1e12 / 3, 1e300}) {
      for (const float item : {0.0F, 3.0F, 0x3p-20F, 0x5p40F})
        EXPECT_DOUBLE_EQ(plus_square(start, item), start + double{item} * item) << start;
    }
    EXPECT_TRUE(std::isnan(plus_square(1, NAN)));
    EXPECT_TRUE(std::isnan(plus_square(NAN, 1)));
    EXPECT_EQ(plus_square(-1, INFINITY), INFINITY);
  }
}

TEST(WorstError, IsRelativeToEachMatrixAndNeverPassesNaN) {
  EXPECT_EQ(worst_error({{100, 100}, {1, 2}}, {{100, 101}, {1.5, 2}}), 0.25);
  EXPECT_EQ(worst_error({{1, 2}}, {{1, NAN}}), INFINITY);
  EXPECT_EQ(worst_error({{NAN}}, {{NAN}}), INFINITY);
  EXPECT_EQ(worst_error({{0}}, {{1}}), INFINITY);
}

TEST(Peaks, AreKnownOnlyForTheVeryCard) {
  EXPECT_EQ(bfloat16_peak("NVIDIA H100 80GB HBM3"), 989.5e12);
  EXPECT_EQ(bfloat16_peak("NVIDIA H100 PCIe"), 756e12);
  EXPECT_EQ(bfloat16_peak("NVIDIA A100-SXM4-40GB"), 312e12);
  EXPECT_EQ(bfloat16_peak("NVIDIA GeForce RTX 4090"), 165.2e12);
  for (const char* other :
       {"NVIDIA GeForce RTX 4090 Laptop GPU", "NVIDIA RTX A1000", "NVIDIA GeForce RTX 3060"})
    EXPECT_EQ(bfloat16_peak(other), 0) << other;
}

}  // namespace
}  // namespace hearth::train
