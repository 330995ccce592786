#include "compute/vulkan/kernels/products/prompt/tiling.h"

#include "compute/vulkan/kernels/products/prompt/jobs.h"

namespace hearth::vulkan {
namespace {

Tiling float_tiling(int rows) {
  if (rows <= 32) return {.rows = 16, .columns = 128, .teams_down = 4, .teams_across = 32};
  return {.rows = 64, .columns = 128, .teams_down = 16, .teams_across = 16};
}

/// Only rasterizers have such small matrices, and each product of two takes them long to compile.
/// This is the least that goes through all the motions.
Tiling small_matrix_tiling(const Abilities& abilities) {
  return {.halves = true,
          .rows = 32,
          .columns = 32,
          .teams_down = 2,
          .teams_across = 2,
          .team_threads = abilities.subgroup_size,
          .side = abilities.matrix_size,
          .step_chunks = 2};
}

Tiling matrix_tiling(const Abilities& abilities, int rows, bool /*picked*/) {
  const int side = abilities.matrix_size;
  if (side < 16) return small_matrix_tiling(abilities);
  const bool is_short = rows <= 2 * side;
  // A tall tile's long step takes 37 KiB.
  const bool has_room = abilities.shared_bytes >= size_t{40} << 10;
  return {.halves = true,
          .rows = (is_short ? 2 : 8) * side,
          .columns = 8 * side,
          .teams_down = is_short ? 1 : 2,
          .teams_across = 4,
          .team_threads = abilities.subgroup_size,
          .side = side,
          .step_chunks = has_room ? 8 : 4};
}

}  // namespace

Tiling Tiling::choose(const Abilities& abilities, Precision precision, int rows, bool picked) {
  return multiplies_halves(abilities, precision) ? matrix_tiling(abilities, rows, picked)
                                                 : float_tiling(rows);
}

int Tiling::steps(int width) const {
  return divide_up(width * (halves ? 2 : 4), step_chunks * chunk_bytes);
}

size_t Tiling::line_bytes() const {
  return static_cast<size_t>(step_chunks) * chunk_bytes;
}

int64_t Tiling::tiles_across(const ProductOutput& output) const {
  return divide_up(output.out.width, output.gate != nullptr ? columns / 2 : columns);
}

Kernel Tiling::kernel(int type, int gate_type, bool gated, bool picked) const {
  return {halves ? "tiles.matrix" : "tiles",
          teams_down * teams_across * team_threads,
          {type, gate_type, gated, picked, rows, columns, teams_down, teams_across, side,
           step_chunks, buffers}};
}

}  // namespace hearth::vulkan
