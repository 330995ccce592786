#include <cmath>

#include <gtest/gtest.h>

#include "base/system.h"
#include "compute/cpu/context.h"
#include "compute/cpu/device.h"
#include "compute/cpu/instruction_sets.h"
#include "compute/reference/device.h"
#include "compute/selftest/selftest.h"
#include "support/helpers.h"

namespace hearth::cpu::emulated {
extern const Kernels kernels;  // tests/avx512 builds these
}

namespace hearth::selftest {
namespace {

std::vector<cpu::Kernels> kernels_under_test() {
#ifdef HEARTH_EMULATED_AVX512
  cpu::Kernels with_bf16 = cpu::emulated::kernels;
  with_bf16.name = "emulated, with bfloat16";
  EXPECT_NE(with_bf16.round_to_bf16, nullptr) << "these are not the AVX-512 kernels";
  cpu::Kernels without_bf16 = cpu::emulated::kernels;
  without_bf16.round_to_bf16 = nullptr;
  return {with_bf16, without_bf16};
#else
  if (const auto forced = environment("HEARTH_ISA")) return {cpu::choose_kernels(forced)};
  return cpu::runnable_kernels();
#endif
}

class Conformance : public testing::TestWithParam<Check> {};

TEST_P(Conformance, EveryInstructionSetMatchesFloat64) {
  const Check& check = GetParam();
  const Rig::Table expected = results_on(*reference::make_device(), check);
  for (const cpu::Kernels& kernels : kernels_under_test()) {
    for (const Precision precision : {Precision::Full, Precision::Fast}) {
      SCOPED_TRACE(
          fmt::format("{}, {}", kernels.name, precision == Precision::Full ? "full" : "fast"));
      const Rig::Table actual = results_on(*cpu::make_device(kernels, precision, 3), check);
      EXPECT_LE(relative_error(expected, actual), check.tolerance(precision));
      const Rig::Table alone = results_on(*cpu::make_device(kernels, precision, 1), check);
      EXPECT_EQ(relative_error(actual, alone), 0) << "the thread count changed a result";
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, Conformance, testing::ValuesIn(all_checks()), [](const auto& test) {
  std::string name = test.param.name;
  std::ranges::replace_if(name, [](char c) { return std::isalnum(c) == 0; }, '_');
  return name;
});

TEST(RelativeError, SeesEachKindOfMistake) {
  EXPECT_EQ(relative_error({{1, NAN}}, {{1, NAN}}), 0);
  EXPECT_EQ(relative_error({{100, 100}, {1, 2}}, {{100, 100}, {1.5, 2}}), 0.25);
  EXPECT_EQ(relative_error({{1, 2}}, {{1, NAN}}), INFINITY);  // left unwritten
  EXPECT_EQ(relative_error({{1, NAN}}, {{1, 0}}), INFINITY);  // written past the end
  EXPECT_EQ(relative_error({{0}}, {{1}}), INFINITY);
  EXPECT_EQ(relative_error({}, {}), INFINITY);  // a check that kept nothing
}

TEST(RelativeError, AnInfinityNeverPasses) {
  EXPECT_EQ(relative_error({{INFINITY}}, {{INFINITY}}), INFINITY);
  EXPECT_EQ(relative_error({{INFINITY}}, {{1}}), INFINITY);
}

TEST(Demands, SeeEachKindOfMistake) {
  demand_identical({1, 2}, {1, 2}, "nothing");
  EXPECT_ERROR(demand_identical({1}, {std::nextafter(1.0F, 2.0F)}, "a bit"), "depends on a bit");
  EXPECT_THROW(demand_identical({0.0F}, {-0.0F}, ""), UnmetDemand);
  EXPECT_THROW(demand_identical({NAN}, {NAN}, ""), UnmetDemand);
  EXPECT_THROW(demand_identical({1}, {1, 2}, ""), UnmetDemand);
  EXPECT_THROW(demand_identical({}, {}, ""), UnmetDemand);
  demand_near({1, 2}, {1.1F, 2}, 0.1, "");
  EXPECT_THROW(demand_near({1, 2}, {1.3F, 2}, 0.1, ""), UnmetDemand);
  EXPECT_THROW(demand_near({NAN}, {NAN}, 0.1, ""), UnmetDemand);
  EXPECT_THROW(demand_finite({1, INFINITY}), UnmetDemand);
}

TEST(SlidingWindow, ScratchDoesNotGrowWithTheSequence) {
  const auto scratch_bytes = [](int rows, int max_length) {
    cpu::Context context{cpu::choose_kernels(std::nullopt), Precision::Fast,
                         std::vector<cpu::ThreadScratch>(1)};
    const Rows q{.count = rows, .width = 1024};
    cpu::plan(context, Attend{.q = q,
                              .cache = {.shape = {2, 64}},
                              .paging = {.max_length = max_length},
                              .out = q,
                              .window = 1024});
    return context.intermediate.bytes() + context.threads[0].tiles.bytes();
  };
  for (const int rows : {1, 8, 512})
    EXPECT_EQ(scratch_bytes(rows, 1 << 20), scratch_bytes(rows, 2048));
}

TEST(SparseAttention, ScratchDoesNotGrowWithAPromptsRows) {
  const auto scratch_bytes = [](int rows) {
    cpu::Context context{cpu::choose_kernels(std::nullopt), Precision::Fast,
                         std::vector<cpu::ThreadScratch>(1)};
    cpu::plan(context, SelectBlocks{.q = {.count = rows, .width = 512},
                                    .index = {.shape = {128, 4, 64}},
                                    .paging = {.max_length = 1 << 18},
                                    .selection = {4, 512}});
    return context.intermediate.bytes() + context.threads[0].row.bytes();
  };
  EXPECT_EQ(scratch_bytes(4096), scratch_bytes(64));
}

// With more threads than K/V heads, decoding splits each one's query heads among them.
TEST(Attention, ManyThreadsChangeNothing) {
  const cpu::Kernels kernels = cpu::choose_kernels(std::nullopt);
  const auto one = cpu::make_device(kernels, Precision::Fast, 1);
  const auto many = cpu::make_device(kernels, Precision::Fast, 16);
  const std::vector<Check> checks = all_checks();
  for (const char* name : {"attention, head norms", "attention, gated, 8 bits", "attention, long",
                           "sparse attention, large group"}) {
    const auto check = std::ranges::find(checks, name, &Check::name);
    ASSERT_NE(check, checks.end()) << name;
    EXPECT_EQ(relative_error(results_on(*one, *check), results_on(*many, *check)), 0) << name;
  }
}

TEST(KvCache, EightBitsTakeAboutHalfOfFloat16) {
  const auto device = cpu::make_device(cpu::choose_kernels(std::nullopt), Precision::Fast, 1);
  EXPECT_EQ(device->kv_page_bytes({2, 256}, KvFormat::Float), page_tokens * 2 * 2 * 512);
  EXPECT_EQ(device->kv_page_bytes({2, 256}, KvFormat::Int8), page_tokens * 2 * 2 * (256 + 4));
}

// Under an emulator this proves that the set meant to be tested was.
TEST(InstructionSets, TheExpectedOneIsPreferred) {
  const auto expected = environment("HEARTH_TEST_EXPECT_ISA");
  if (!expected) GTEST_SKIP() << "HEARTH_TEST_EXPECT_ISA is not set";
  EXPECT_EQ(cpu::choose_kernels(std::nullopt).name, *expected);
}

TEST(InstructionSets, AForcedOneRunsOrFails) {
  EXPECT_STREQ(cpu::choose_kernels("Portable").name, "portable");
  EXPECT_ERROR(cpu::choose_kernels("altivec"), "HEARTH_ISA=altivec cannot run");
}

}  // namespace

void PrintTo(const Check& check, std::ostream* out) {  // NOLINT(readability-identifier-naming)
  *out << check.name;
}

}  // namespace hearth::selftest
