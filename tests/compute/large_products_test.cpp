#include <gtest/gtest.h>

#include "compute/reference/device.h"
#include "compute/selftest/checks.h"
#include "tested_device.h"

// Sizes at which a GPU refills its rings, runs several waves of blocks and cuts weights into
// panels. They would make the selftest slow.

namespace hearth::selftest {
namespace {

void multiply_plainly(Rig& rig, DType type, const Shape& shape,
                      const std::vector<int>& row_counts) {
  const Weight* weight = rig.exact_matrix(type, shape);
  for (const int rows : row_counts) {
    const Rows out = rig.poisoned_rows(rows, static_cast<int>(shape.rows));
    rig.device.run(Project{.in = rig.exact_rows(rows, static_cast<int>(shape.columns)),
                           .outputs = {{weight, out}}});
    rig.keep(out);
  }
}

void multiply_with_gate(Rig& rig, int width, int columns, int rows, DType type, DType gate_type) {
  const Rows gated = rig.poisoned_rows(rows, columns);
  const Rows residual = rig.packed(rig.random_rows(rows, 76));
  const Project::Output first{.weight = rig.matrix(type, {width, columns}),
                              .out = gated,
                              .gate = rig.matrix(gate_type, {width, columns}),
                              .activation = Activation::Silu};
  const Project::Output second{.weight = rig.matrix(gate_type, {width, residual.width}),
                               .out = residual,
                               .accumulate = true};
  rig.device.run(
      Project{.in = rig.packed(rig.exact_rows(rows, width)), .outputs = {first, second}});
  rig.keep(gated);
  rig.keep(residual);
}

/// Whatever a panel's columns are added to or multiplied by must start where they do.
void multiply_with_every_option(Rig& rig, int rows, int columns) {
  constexpr int width = 96;
  const Rows out = rig.random_rows(rows, columns);
  rig.device.run(Project{.in = rig.exact_rows(rows, width),
                         .outputs = {{.weight = rig.matrix(DType::Q8_0, {width, columns}),
                                      .out = out,
                                      .bias = rig.vector(rig.values(columns, -1, 1)),
                                      .gate = rig.matrix(DType::Q4_1, {width, columns}),
                                      .activation = Activation::GeluTanh,
                                      .accumulate = true,
                                      .times = rig.random_rows(rows, columns)}}});
  rig.keep(out);
}

/// Neighbouring rows would overflow float16 and vanish in it. Each is judged by its own size.
void multiply_extreme_rows(Rig& rig) {
  constexpr int rows = 12, width = 96, columns = 40;
  std::vector<float> items = rig.values(size_t{rows} * width, -1, 1);
  for (size_t i = 0; i < items.size(); ++i) items[i] *= i / width % 2 == 0 ? 1e12F : 1e-12F;
  const Rows out = rig.poisoned_rows(rows, columns);
  rig.device.run(Project{.in = rig.rows(rows, width, items),
                         .outputs = {{rig.matrix(DType::Q8_0, {width, columns}), out}}});
  for (int row = 0; row < rows; ++row) rig.keep(out.slice(row, 1));
}

/// Expert 2 fills many tiles, expert 3 whole ones exactly, 4 has no picks, and 1 is absent.
void multiply_popular_experts(Rig& rig) {
  constexpr int rows = 1100, used = 2, width = 160, hidden = 72, matrices = 5;
  std::vector<int32_t> picks;
  for (int row = 0; row < rows; ++row) {
    const int32_t rare[] = {0, 1, 5};
    picks.insert(picks.end(), {row < 256 ? 3 : rare[rig.below(3)], 2});
  }
  const Rows out = rig.packed(rig.poisoned_rows(rows * used, width));
  rig.device.run(Experts{.in = rig.random_rows(rows, width),
                         .norm = rig.rms_norm(width),
                         .routing = {used, rig.array(picks)},
                         .table = rig.array<int32_t>({4, -1, 0, 3, 2, 1}),
                         .table_size = matrices + 1,
                         .gate = rig.matrix(DType::Q8_0, {width, hidden, matrices}),
                         .up = rig.matrix(DType::Q4_1, {width, hidden, matrices}),
                         .down = rig.matrix(DType::F16, {hidden, width, matrices}),
                         .out = out});
  rig.keep(out);
}

std::vector<Check> large_checks() {
  CheckList checks;
  checks.add("long_rows",
             [](Rig& rig) { multiply_plainly(rig, DType::Q6_K, {12544, 1901}, {1, 5}); });
  checks.add("many_rows",
             [](Rig& rig) { multiply_plainly(rig, DType::Q4_0, {96, 70001}, {1, 3}); });
  checks.add("gated_rows",
             [](Rig& rig) { multiply_with_gate(rig, 2048, 7001, 1, DType::Q4_K, DType::Q3_K); });
  checks.add("tall_tiles", [](Rig& rig) {
    multiply_with_gate(rig, 2048, 7001, 4, DType::Q4_K, DType::Q6_K);
    multiply_plainly(rig, DType::Q4_K, {12544, 3101}, {7});
  });
  checks.add_exact_prompt("long_tiles", [](Rig& rig) {
    multiply_plainly(rig, DType::Q5_K, {1280, 130}, {128});
    multiply_plainly(rig, DType::Q5_0, {96, 17001}, {100});
  });
  checks.add_exact_prompt("panels", [](Rig& rig) {
    multiply_with_gate(rig, 32, 36001, 130, DType::Q8_0, DType::Q4_1);
  });
  checks.add_exact_prompt("long_prompt", [](Rig& rig) {
    multiply_with_gate(rig, 256, 324, 2100, DType::Q4_K, DType::Q6_K);
  });
  checks.add_exact_prompt("cut_panels",
                          [](Rig& rig) { multiply_with_every_option(rig, 1030, 2801); });
  checks.add("popular_experts", multiply_popular_experts, int16_error);
  checks.add("extreme_rows", multiply_extreme_rows, int16_error);
  return checks.all;
}

class LargeProducts : public testing::TestWithParam<Check> {};

TEST_P(LargeProducts, MatchFloat64) {
  const DeviceOptions options = test::device_under_test();
  if (options.name == "cpu") GTEST_SKIP() << "HEARTH_TEST_DEVICE names no GPU";
  const Check& check = GetParam();
  const auto device = open_device(options);
  const auto weights = check.exact_prompt && device->rounds_weights() ? Rig::Weights::RoundedToF16
                                                                      : Rig::Weights::AsDrawn;
  EXPECT_LE(relative_error(results_on(*reference::make_device(), check, weights),
                           results_on(*device, check)),
            check.fast_tolerance);
}

INSTANTIATE_TEST_SUITE_P(Gpu, LargeProducts, testing::ValuesIn(large_checks()),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace hearth::selftest
