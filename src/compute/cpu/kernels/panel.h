#pragma once

#include "compute/cpu/kernels/kernels.h"

// Products for prompts, which arithmetic bounds.
//
// A panel is 16 or 32 weight rows over a few hundred columns, unpacked and transposed so that each
// lane is one weight row. It stays in the first-level cache while all the activations stream past
// it from the second. A tile broadcasts an activation to all lanes, so no sum crosses lanes, and
// the cost of unpacking is shared by every token.
//
// A kind of panel has a `depth` in columns, the `height` of its tile in tokens, unpack() and
// multiply(), which gives the next panel a step for each `stride` columns.

namespace hearth::cpu::HEARTH_ISA {

constexpr int panel_rows = panel_vectors * lanes;
static_assert(product_columns % panel_rows == 0 && float_tile_rows <= product_spare_rows);

/// One 32-bit item of each of a panel's rows.
template <class Vector>
using Column = Vector[panel_vectors];

template <int Distance = 1>
HEARTH_INLINE void transpose_registers(IntRegister (&rows)[register_lanes]) {
  constexpr auto low = [](int lane) {
    return lane & Distance ? register_lanes + lane - Distance : lane;
  };
  constexpr auto high = [](int lane) {
    return lane & Distance ? register_lanes + lane : lane + Distance;
  };
  HEARTH_UNROLL for (int i = 0; i < register_lanes; ++i) {
    if (i & Distance) continue;
    const IntRegister a = rows[i];
    const IntRegister b = rows[i | Distance];
    rows[i] = shuffle<low>(a, b);
    rows[i | Distance] = shuffle<high>(a, b);
  }
  if constexpr (2 * Distance < register_lanes) transpose_registers<2 * Distance>(rows);
}

/// Turns one vector from each of 16 rows into one vector in each of 16 columns.
[[gnu::flatten, gnu::noinline]] inline void transpose(const void* rows, size_t row_bytes,
                                                      void* columns,
                                                      size_t column_bytes = sizeof(Column<Ints>)) {
  for (int down = 0; down < parts; ++down) {
    for (int across = 0; across < parts; ++across) {
      IntRegister block[register_lanes];
      const char* from = static_cast<const char*>(rows) + down * register_lanes * row_bytes +
                         across * register_bytes;
      char* to = static_cast<char*>(columns) + across * register_lanes * column_bytes +
                 down * register_bytes;
      HEARTH_UNROLL for (int i = 0; i < register_lanes; ++i) block[i] =
          read<IntRegister>(from + i * row_bytes);
      transpose_registers(block);
      HEARTH_UNROLL for (int i = 0; i < register_lanes; ++i) {
        std::memcpy(to + i * column_bytes, &block[i], register_bytes);
      }
    }
  }
}

/// Past the last row, that row again: its results land in the output's padding.
inline const std::byte* weight_row(const Product& p, int row) {
  return p.weights + min(row, p.count - 1) * p.row_bytes;
}

/// The part of a product that one panel covers.
struct Extent {
  int row;
  int first;   // column
  int count;   // of columns
  int number;  // among the panels along a row
};

template <int Height>
using Sums = Floats[Height][panel_vectors];

template <int Height>
HEARTH_INLINE void begin_sums(Sums<Height>& sums, const Product& p, Extent extent, int token) {
  HEARTH_UNROLL for (int r = 0; r < Height; ++r) {
    HEARTH_UNROLL for (int v = 0; v < panel_vectors; ++v) {
      sums[r][v] = extent.first == 0
                       ? Floats{}
                       : load(p.out + (token + r) * p.out_stride + extent.row + v * lanes);
    }
  }
}

template <int Height>
HEARTH_INLINE void end_sums(const Sums<Height>& sums, const Product& p, Extent extent, int token) {
  HEARTH_UNROLL for (int r = 0; r < Height; ++r) {
    HEARTH_UNROLL for (int v = 0; v < panel_vectors; ++v) {
      store(p.out + (token + r) * p.out_stride + extent.row + v * lanes, sums[r][v]);
    }
  }
}

}  // namespace hearth::cpu::HEARTH_ISA
