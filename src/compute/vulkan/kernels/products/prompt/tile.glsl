#ifndef HEARTH_VULKAN_PROMPT_TILE_GLSL
#define HEARTH_VULKAN_PROMPT_TILE_GLSL

// A workgroup's tile of a product: its shape, its place and its shared memory.
//
// It has `tile_rows` rows of the operand and `tile_columns` rows of weights. With a gate, the
// second half of those are the gate's, for the same outputs as the first. Teams, which are threads
// or subgroups, share it as a grid. Each keeps sums for squares of `side`, and neighbouring teams
// have neighbouring squares, so one row of every team's squares is a strip of whole rows.

#include "compute/vulkan/kernels/products/prompt/jobs.h"

layout(constant_id = 2) const int type = 0;
layout(constant_id = 3) const int gate_type = 0;  // without a gate, the same
layout(constant_id = 4) const bool gated = false;
layout(constant_id = 5) const bool picked = false;
layout(constant_id = 6) const int tile_rows = 64;
layout(constant_id = 7) const int tile_columns = 128;
layout(constant_id = 8) const int teams_down = 2;
layout(constant_id = 9) const int teams_across = 2;
layout(constant_id = 10) const int side = 16;
layout(constant_id = 11) const int step_chunks = 8;
JOB(TileJob);

const int strip_rows = teams_down * side;
const int strips = tile_rows / strip_rows;
const int squares_across = tile_columns / (teams_across * side);
const int output_columns = gated ? tile_columns / 2 : tile_columns;

// In chunks. The odd strides spread eight neighbouring rows over all the banks.
const int line_stride = step_chunks + 1;
const int strip_stride = tile_columns / 4 + 1;
const int weights_start = tile_rows * line_stride;
const int factors_size = (tile_rows + tile_columns) * line_stride;
const int strip_size = strip_rows * strip_stride;

/// A step of both factors, and at the end a strip of sums.
shared uvec4 stage[factors_size > strip_size ? factors_size : strip_size];
/// For each of the tile's rows, its row of the output, and the factor that undoes its scaling.
shared int output_rows[tile_rows];
shared float row_scales[tile_rows];

VIEW(PickTiles, PickTile, 16);

/// Without picks, `first` is a row of the operand.
PickTile tile;
int first_column;

int operand_row(int output_row) {
  return picked ? output_row / job.picks_per_row : output_row;
}

/// Neighbouring workgroups run together and share a factor through the cache: the weights, or with
/// picks, where few share those, the rows.
void place_tile() {
  first_column = int(picked ? gl_WorkGroupID.x : gl_WorkGroupID.y) * output_columns;
  if (picked) {
    tile = PickTiles(job.groups).at[gl_WorkGroupID.y];
  } else {
    const int first = int(gl_WorkGroupID.x) * tile_rows;
    tile = PickTile(first, min(tile_rows, job.operand.rows - first), 0, 0);
  }
}

/// Rows past the tile's count repeat its last.
void list_rows() {
  Ints sorted = Ints(advance(job.groups, int(gl_NumWorkGroups.y), 16));
  for (int i = thread_index(); i < tile_rows; i += threads) {
    const int place = tile.first + min(i, tile.count - 1);
    const int row = picked ? sorted.at[place] : place;
    // Each part of a split product has output rows of its own.
    output_rows[i] = row + int(gl_WorkGroupID.z) * job.operand.rows;
    row_scales[i] = Floats(job.row_scales).at[operand_row(row)];
  }
  barrier();
}

#endif
