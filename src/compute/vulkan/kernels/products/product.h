#pragma once

#include "compute/vulkan/context.h"
#include "compute/vulkan/kernels/products/output.h"

// Matrix products, for Project, Route and Experts alike.

namespace hearth::vulkan {

/// See Project::Output. With picks, each bias has a row for every expert.
struct ProductOutput {
  const Weight* weight = nullptr;
  const Weight* gate = nullptr;
  Address bias = 0;
  Address gate_bias = 0;
  Activation activation = Activation::None;
  RowsView out{};
  RowsView times{};
  float soft_cap = 0;
  bool accumulate = false;
};

inline OutputView view(const ProductOutput& output) {
  const bool has_times = output.times.data != 0;
  return {.to = output.out,
          .bias = output.bias,
          .extra = has_times ? output.times.data : output.gate_bias,
          .times_stride = has_times ? output.times.stride : -1,
          .soft_cap = output.soft_cap,
          .activation = static_cast<int>(output.activation),
          .accumulate = output.accumulate};
}

/// If there are any, each output row is a pick, and is multiplied by its expert's matrix.
struct Picks {
  Address experts = 0;
  Address table = 0;  // see Experts::table
  int expert_count = 0;
  int per_input_row = 1;
};

/// One input, after its norm, against a few weights.
struct Product {
  RowsView in;
  int rows;  // of the input
  NormView norm;
  Picks picks;
  std::vector<ProductOutput> outputs;
};

/// For up to max_decoding_rows tokens. The products run beside each other, so none reads what
/// another writes. They take the operand's scratch.
void multiply_decoding(Context& context, std::vector<Product> products, Precision precision);

// These take more than max_decoding_rows tokens, and any scratch but the intermediate.

void multiply_prompt(Context& context, const Product& product, Precision precision);
/// Both stages of a mixture. `narrow` reads what `widen` writes, and nothing else does.
void multiply_prompt_experts(Context& context, const Product& widen, const Product& narrow);

}  // namespace hearth::vulkan
