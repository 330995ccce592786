#pragma once

#include "compute/cuda/kernels/weight_types.cuh"

// Matrix products, for Project, Route and Experts alike.

namespace hearth::cuda {

/// See Project::Output. With picks, each bias has a row for every expert.
struct ProductOutput {
  Matrix weight;
  Matrix gate;
  const float* bias = nullptr;
  const float* gate_bias = nullptr;
  const float* scales = nullptr;  // one for each expert, as are the gate's
  const float* gate_scales = nullptr;
  Activation activation = Activation::None;
  RowsView out;
  RowsView times;
  float soft_cap = 0;
  bool accumulate = false;
  int first_block = INT32_MAX;  // set for each launch, in the outputs that it has

  constexpr bool is_gated() const { return gate.data != nullptr; }

  HEARTH_DEVICE void write(int row, int column, int expert, float sum, float gate_sum) const {
    const float y = result(row, column, expert, sum, gate_sum);
    out[row][column] = accumulate ? out[row][column] + y : y;
  }

  /// Leaves out the columns that there are not.
  HEARTH_DEVICE void write_four(int row, int first, int expert, float4 sums, float4 gates) const {
    if (first >= weight.rows) return;
    const float4 old = accumulate ? load_four(out[row], first, weight.rows) : float4{};
    int column = first;
    if (!is_plain()) {
      sums = item_by_item(sums, gates, [&](float sum, float gate_sum) {
        return result(row, min(column++, weight.rows - 1), expert, sum, gate_sum);
      });
    }
    store_four(out[row], first, weight.rows, old + sums);
  }

  /// Whether nothing but the activation, with its gate, lies between a sum and its result.
  constexpr bool only_activates() const {
    return bias == nullptr && gate_bias == nullptr && scales == nullptr && gate_scales == nullptr &&
           weight.scale == 1 && gate.scale == 1 && times.data == nullptr && soft_cap == 0;
  }

  constexpr bool is_plain() const {
    return !is_gated() && activation == Activation::None && only_activates();
  }

  HEARTH_DEVICE float result(int row, int column, int expert, float sum, float gate_sum) const {
    const int64_t own = static_cast<int64_t>(expert) * weight.rows + column;
    sum *= scales != nullptr ? scales[expert] : weight.scale;
    gate_sum *= gate_scales != nullptr ? gate_scales[expert] : gate.scale;
    if (bias != nullptr) sum += bias[own];
    if (gate_bias != nullptr) gate_sum += gate_bias[own];
    float y = is_gated() ? gated(activation, gate_sum, sum) : activate(activation, sum);
    if (times.data != nullptr) y *= times[row][column];
    return soft_cap > 0 ? soft_cap * tanhf(y / soft_cap) : y;
  }
};

/// Some picks of one expert, which are multiplied together.
struct PickTile {
  int first;  // in Picks::sorted
  int count;  // 0 for a tile that is not needed
  int expert;
};

/// If there are any, each output row is a pick, and is multiplied by its expert's matrix.
struct Picks {
  const int32_t* experts = nullptr;
  const int32_t* table = nullptr;
  int per_input_row = 1;
  int tokens = 0;        // that they are for
  bool settled = false;  // they are known to be older than the kernel before this one

  // In a prompt, from group_picks().
  const int32_t* sorted = nullptr;
  const PickTile* tiles = nullptr;
  int tile_count = 0;
  int tile_rows = 0;

  HEARTH_DEVICE int expert_of(int pick) const { return experts != nullptr ? experts[pick] : 0; }
  HEARTH_DEVICE int matrix_of(int expert) const {
    return table != nullptr ? table[expert] : expert;
  }
};

/// One input, after its norm, against a few weights: the work of one launch.
struct Product {
  static constexpr int max_outputs = 4;

  RowsView in;
  NormView norm;
  const Grids* grids = nullptr;
  Picks picks;
  int output_count = 0;
  ProductOutput outputs[max_outputs];

  constexpr int rows() const { return outputs[0].out.count; }
  constexpr bool has_picks() const { return picks.experts != nullptr; }

  HEARTH_DEVICE int input_row(int row) const {
    return picks.per_input_row > 1 ? row / picks.per_input_row : row;
  }

  /// The factor that scaled_four() leaves out.
  HEARTH_DEVICE float norm_gain(float squares) const {
    return norm.scale != nullptr
               ? rsqrtf(__fdividef(squares, static_cast<float>(in.width)) + norm.epsilon)
               : 1;
  }

  HEARTH_DEVICE int output_index(int block) const {
    int index = 0;
#pragma unroll
    for (int i = 1; i < max_outputs; ++i) index += block >= outputs[i].first_block ? 1 : 0;
    return index;
  }
  HEARTH_DEVICE const ProductOutput& output_of(int block) const {
    return outputs[output_index(block)];
  }

  /// Gives each output the blocks that its columns need, and returns how many there are in all.
  template <class Columns>
  int assign_blocks(Columns columns_per_block) {
    int blocks = 0;
    for (int i = 0; i < output_count; ++i) {
      outputs[i].first_block = blocks;
      blocks += divide_up(outputs[i].weight.rows, columns_per_block(outputs[i]));
    }
    return blocks;
  }
};

/// Four items of a plain input times the norm's scales, if there are any, or zeros past its end.
/// Adds their squares before scaling to `squares`.
HEARTH_DEVICE float4 scaled_four(const float* x, const float* scales, int first, int width,
                                 float& squares) {
  float4 items{}, scale{1, 1, 1, 1};
  if (first < width) items = *reinterpret_cast<const float4*>(x + first);
  if (first < width && scales != nullptr)
    scale = __ldg(reinterpret_cast<const float4*>(scales + first));
  squares = fmaf(items.x, items.x,
                 fmaf(items.y, items.y, fmaf(items.z, items.z, fmaf(items.w, items.w, squares))));
  return {items.x * scale.x, items.y * scale.y, items.z * scale.z, items.w * scale.w};
}

// Prompts mostly take the products in operand.cuh. In these two, a row's result does not depend on
// the other rows. Their input is plain: its rows are aligned and padded with zeros to four floats,
// and any norm has no mean or bias.

/// Whether integer_dots() can take this output's weights, for an input of this width.
bool suits_integer_dots(const Context& context, const ProductOutput& output, int width);
/// One product, or two of the same shape, of which the first has picks.
void integer_dots(Context& context, std::span<const Product> products);
/// A `settled` input is older than the kernel before this one, so the two run side by side.
void float_dots(Context& context, const Product& product, bool decoding, bool settled);

}  // namespace hearth::cuda
