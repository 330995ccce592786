#pragma once

#include "compute/vulkan/kernels/products/prompt/jobs.h"
#include "compute/vulkan/kernels/products/prompt/tiling.h"

namespace hearth::vulkan {

/// A product's input after its norm, as tiles read it.
struct Operand {
  Tiling tiling;
  SteppedRows rows;
  Address row_scales;
  int width;
};

/// It lasts until the next is prepared.
Operand prepare_operand(Context& context, const Product& product, const Tiling& tiling);

/// For weights in their file's layout, without picks.
TileJob tile_job(const Context& context, const Operand& operand, const ProductOutput& output);
Kernel tile_kernel(const Tiling& tiling, const ProductOutput& output, bool picked);

}  // namespace hearth::vulkan
