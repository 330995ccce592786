#ifndef HEARTH_VULKAN_PROMPT_JOBS_H
#define HEARTH_VULKAN_PROMPT_JOBS_H

#include "compute/vulkan/kernels/products/output.h"

HEARTH_BEGIN_JOBS

/// A product's factors move in chunks: 8 float16 or 4 float32. It goes along their rows in steps of
/// a few chunks.
const int chunk_bytes = 16;

/// In place of a DType: weights that have been unpacked to float16 and laid out as a SteppedRows.
const int panel_type = 255;

/// Rows as [step][row][chunk], so that what a tile needs for a step is in one piece. A tile may
/// read past the last row.
struct SteppedRows {
  Address chunks;
  int rows;
  int steps;
};

struct OperandJob {
  RowsView from;
  NormView norm;
  SteppedRows to;
  Address row_scales;
};

struct PanelJob {
  SteppedRows to;
  Address weight, grids;
  int row_bytes;
  int width;
};

/// Some picks of one expert: `count` of the sorted picks, from `first` on.
struct PickTile {
  int first;
  int count;
  int expert;
  int matrix;
};

struct GroupJob {
  Address experts, table;
  Address sorted, tiles;
  int picks;
  int tile_rows;
};

struct TileJob {
  OutputView result;
  SteppedRows operand;
  Address row_scales;
  Address weight, gate, grids;
  Address groups;  // the PickTiles, and then the sorted picks
  int row_bytes, gate_row_bytes;
  int width;
  int picks_per_row;
};

/// The parts are [part][row][column], with the output's width.
struct PartsJob {
  OutputView result;
  Address parts, gate_parts;
  int count;
};

HEARTH_END_JOBS
#endif
