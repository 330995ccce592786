#include "compute/vulkan/kernels/products/prompt/operand.h"

#include "compute/vulkan/kernels/weights/weights.h"

namespace hearth::vulkan {

Operand prepare_operand(Context& context, const Product& product, const Tiling& tiling) {
  const int steps = tiling.steps(product.in.width);
  const size_t lines = static_cast<size_t>(steps) * product.rows + tiling.rows;
  const size_t bytes = lines * tiling.line_bytes();
  const Address start = context.scratch(OperandScratch, bytes + sizeof(float) * product.rows);
  const Operand operand{tiling, {start, product.rows, steps}, start + bytes, product.in.width};
  const int threads = product.in.width > 1024 ? 256 : std::max(64, context.abilities.subgroup_size);
  context.launch({"operand", threads, {tiling.has_halves(), tiling.step_chunks}},
                 flat_groups(product.rows),
                 OperandJob{product.in, product.norm, operand.rows, operand.row_scales});
  return operand;
}

TileJob tile_job(const Context& context, const Operand& operand, const ProductOutput& output) {
  return {.result = view(output),
          .operand = operand.rows,
          .row_scales = operand.row_scales,
          .weight = address(output.weight),
          .gate = address(output.gate),
          .grids = grids(context),
          .row_bytes = row_bytes(*output.weight),
          .gate_row_bytes = output.gate != nullptr ? row_bytes(*output.gate) : 0,
          .width = operand.width};
}

Kernel tile_kernel(const Tiling& tiling, const ProductOutput& output, bool picked) {
  const bool gated = output.gate != nullptr;
  return tiling.kernel(type_constant(*output.weight),
                       type_constant(gated ? *output.gate : *output.weight), gated, picked);
}

}  // namespace hearth::vulkan
