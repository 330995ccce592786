#include "compute/vulkan/kernels/products/prompt/tiling.h"

#include <algorithm>

#include "compute/vulkan/kernels/products/prompt/jobs.h"

// The shapes for matrices of 16 were the fastest of about twenty on an H100.

namespace hearth::vulkan {
namespace {

// Rows and columns, teams down and across, and tiles on a core.
constexpr Tiling short_floats{16, 128, 4, 32, 4};
constexpr Tiling tall_floats{64, 128, 16, 16, 2};
constexpr Tiling short_halves{32, 64, 1, 4, 4};
constexpr Tiling middling_halves{64, 128, 1, 4, 2};

/// Those that follow need up to this much shared memory.
constexpr size_t large_tile_bytes = size_t{47} << 10;
/// It reads the least from shared memory, but has few registers left for unpacking.
constexpr Tiling square_halves{128, 128, 2, 2, 2};
/// It unpacks half as much for each product.
constexpr Tiling tall_halves{256, 64, 4, 2, 1};
/// It holds all of an expert's picks even if they are well above the 128 of a long step.
constexpr Tiling crowded_halves{160, 128, 2, 4, 1};

/// Only rasterizers have matrices of 8, and each product of two takes them long to compile. This is
/// the least that goes through all the motions.
constexpr Tiling tiny_halves{32, 32, 2, 2, 2, 2};

/// If this many tiles share some weights, it is cheaper to unpack them once, to memory.
constexpr int least_panel_tiles = 8;

bool has_picks(const Product& product) {
  return product.picks.experts != 0;
}

/// On average.
int rows_per_matrix(const Product& product) {
  if (!has_picks(product)) return product.rows;
  return divide_up(product.rows * product.picks.per_input_row, product.picks.expert_count);
}

bool is_cheap_to_unpack(const ProductOutput& output) {
  const DType type = output.weight->type;
  return (type == DType::Q4_K || type == DType::F16 || type == DType::BF16) &&
         (output.gate == nullptr || output.gate->type == type);
}

Tiling shape_for_matrices(const Abilities& abilities, const Product& product) {
  if (abilities.matrix_size < 16) return tiny_halves;
  const int rows = rows_per_matrix(product);
  // Half of the experts have more picks than the average.
  if (rows <= (has_picks(product) ? 24 : 32)) return short_halves;
  if (rows <= 64 || abilities.shared_bytes < large_tile_bytes) return middling_halves;
  if (has_picks(product)) return rows <= 96 ? middling_halves : crowded_halves;
  if (rows >= least_panel_tiles * square_halves.rows ||
      std::ranges::all_of(product.outputs, is_cheap_to_unpack)) {
    return square_halves;
  }
  return rows <= 192 ? middling_halves : tall_halves;
}

}  // namespace

Tiling Tiling::choose(const Abilities& abilities, Precision precision, const Product& product) {
  if (!multiplies_halves(abilities, precision))
    return rows_per_matrix(product) <= 32 ? short_floats : tall_floats;
  Tiling tiling = shape_for_matrices(abilities, product);
  tiling.team_threads = abilities.subgroup_size;
  tiling.side = abilities.matrix_size;
  tiling.unpacks_panels = !has_picks(product) && product.rows >= least_panel_tiles * tiling.rows;
  return tiling;
}

int Tiling::steps(int width) const {
  return divide_up(width * (has_halves() ? 2 : 4), step_chunks * chunk_bytes);
}

size_t Tiling::line_bytes() const {
  return static_cast<size_t>(step_chunks) * chunk_bytes;
}

int64_t Tiling::tiles_across(const ProductOutput& output) const {
  return divide_up(output.out.width, output.gate != nullptr ? columns / 2 : columns);
}

Kernel Tiling::kernel(int type, int gate_type, bool gated, bool picked) const {
  return {
      has_halves() ? "tiles.matrix" : "tiles",
      teams_down * teams_across * team_threads,
      {type, gate_type, gated, picked, rows, columns, teams_down, teams_across, side, step_chunks}};
}

}  // namespace hearth::vulkan
