// What every weight type's kernels promise, beyond being close to float64.

#include <gtest/gtest.h>

#include "base/arithmetic.h"
#include "compute/cpu/device.h"
#include "compute/cpu/instruction_sets.h"
#include "compute/selftest/rig.h"

namespace hearth::selftest {
namespace {

TEST(WeightTypes, ADecodedRowDoesNotDependOnItsCompany) {
  constexpr int columns = 5;
  for (const cpu::Kernels& kernels : cpu::runnable_kernels()) {
    const auto device = cpu::make_device(kernels, Precision::Fast, 1);
    for (const DTypeInfo& type : all_dtypes()) {
      Rig rig(*device);
      const int width = round_up(2880, type.block_weights);
      const Weight* weight = rig.matrix(type.type, {width, columns});
      const std::vector<float> items = rig.values(static_cast<size_t>(8) * width, -1, 1);
      const auto first_result = [&](int rows) {
        const Rows out = rig.poisoned_rows(rows, columns);
        device->run(Project{.in = rig.rows(rows, width, items), .outputs = {{weight, out}}});
        std::vector<float> results = rig.read(out);
        results.resize(columns);
        return results;
      };
      const std::vector<float> alone = first_result(1);
      for (const int rows : {2, 3, 8}) {
        EXPECT_EQ(first_result(rows), alone) << kernels.name << ", " << type.name << ", " << rows;
      }
    }
  }
}

/// What each kernel makes of a row of three small blocks, when `beyond` fills the memory after it.
std::vector<float> results_of_short_row(const cpu::Kernels& kernels, DType type, std::byte beyond) {
  constexpr int width = 96;
  std::vector<std::byte> bytes(byte_size(type, cpu::span_size), beyond);
  std::fill_n(bytes.begin(), byte_size(type, width), std::byte{0x35});
  std::vector<float> results(width, 1.0F);
  cpu::QuantizedSpan spans[cpu::token_tile] = {};
  kernels.quantize(results.data(), width, spans);
  kernels.decode_row(type, bytes.data(), width, results.data());
  for (const auto product : {kernels.dot_product, kernels.panel_product}) {
    for (const int rows : {1, 2, cpu::token_tile}) {
      float out[(cpu::token_tile + cpu::product_spare_rows) * cpu::product_columns];
      product({.type = type,
               .weights = bytes.data(),
               .row_bytes = byte_size(type, width),
               .count = 1,
               .in = {.rows = rows, .width = width, .spans = spans},
               .form = cpu::Form::Quantized,
               .out = out,
               .out_stride = cpu::product_columns});
      results.push_back(out[0]);
    }
  }
  return results;
}

// As a scale, 0xFF bytes are NaN or infinity, which even activations of zero would not hide.
TEST(WeightTypes, AShortSpanTakesNoScaleFromBeyondItsRow) {
  for (const cpu::Kernels& kernels : cpu::runnable_kernels()) {
    for (const DTypeInfo& type : all_dtypes()) {
      if (type.block_weights != 32) continue;
      EXPECT_EQ(results_of_short_row(kernels, type.type, std::byte{0xFF}),
                results_of_short_row(kernels, type.type, std::byte{0}))
          << kernels.name << ", " << type.name;
    }
  }
}

}  // namespace
}  // namespace hearth::selftest
