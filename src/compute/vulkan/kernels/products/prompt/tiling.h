#pragma once

#include "compute/vulkan/kernels/products/product.h"

namespace hearth::vulkan {

/// How a product is cut among workgroups, and a workgroup's tile among its teams. See tile.glsl.
struct Tiling {
  static Tiling choose(const Abilities& abilities, Precision precision, const Product& product);

  int rows = 0, columns = 0;
  int teams_down = 0, teams_across = 0;
  int per_core = 0;  // how many tiles a core has registers for
  int step_chunks = 8;
  int team_threads = 1;
  int side = 1;
  bool unpacks_panels = false;

  bool has_halves() const { return side > 1; }
  int steps(int width) const;
  /// Of one row in one step.
  size_t line_bytes() const;
  int64_t tiles_across(const ProductOutput& output) const;
  Kernel kernel(int type, int gate_type, bool gated, bool picked) const;
};

/// Whether a prompt's products have float16 factors.
inline bool multiplies_halves(const Abilities& abilities, Precision precision) {
  return precision == Precision::Fast && abilities.matrix_size > 0;
}

}  // namespace hearth::vulkan
