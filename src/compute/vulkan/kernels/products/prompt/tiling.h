#pragma once

#include "compute/vulkan/kernels/products/product.h"

namespace hearth::vulkan {

/// How a product is cut among workgroups, and a workgroup's tile among its teams. See tile.glsl.
struct Tiling {
  /// `rows` is how many share a matrix, on average.
  static Tiling choose(const Abilities& abilities, Precision precision, int rows, bool picked);

  bool halves = false;  // by cooperative matrices
  int rows = 0, columns = 0;
  int teams_down = 0, teams_across = 0;
  int team_threads = 1;
  int side = 1;
  int step_chunks = 8;
  int buffers = 1;

  int steps(int width) const;
  size_t line_bytes() const;
  int64_t tiles_across(const ProductOutput& output) const;
  Kernel kernel(int type, int gate_type, bool gated, bool picked) const;
};

/// Whether a prompt's products have float16 factors.
inline bool multiplies_halves(const Abilities& abilities, Precision precision) {
  return precision == Precision::Fast && abilities.matrix_size > 0;
}

}  // namespace hearth::vulkan
