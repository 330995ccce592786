#include <algorithm>

#include <gtest/gtest.h>

#include "amica/passes/checks.h"
#include "amica/passes/cpu/passes.h"
#include "compute/cpu/instruction_sets.h"
#include "compute/selftest/worst_error.h"

namespace hearth::amica {
namespace {

class PassConformance : public testing::TestWithParam<PassCheck> {};

TEST_P(PassConformance, EveryInstructionSetMatchesFloat64OnAnyThreads) {
  const PassCheck& check = GetParam();
  const PassResults expected = results_on(*make_reference_passes(check.layout), check);
  for (const cpu::Kernels& kernels : cpu::runnable_kernels()) {
    for (const Precision precision : {Precision::Full, Precision::Fast}) {
      const auto passes = make_cpu_passes(check.layout, kernels.name, precision, 3);
      const PassResults found = results_on(*passes, check);
      EXPECT_LE(selftest::worst_error(expected, found), error_limit(passes->is_float32()))
          << passes->description();
      EXPECT_TRUE(found ==
                  results_on(*make_cpu_passes(check.layout, kernels.name, precision, 1), check))
          << passes->description();
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, PassConformance, testing::ValuesIn(pass_checks()),
                         [](const auto& test) {
                           std::string name = test.param.name;
                           std::ranges::replace_if(
                               name, [](char c) { return std::isalnum(c) == 0; }, '_');
                           return name;
                         });

}  // namespace
}  // namespace hearth::amica
