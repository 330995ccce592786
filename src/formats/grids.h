#pragma once

#include <cstdint>

// The tables that define the grid types of blocks.h. This header holds no code, so every back end
// may include it.

namespace hearth {

template <int Entries, int Width>
struct alignas(64) Grid {
  uint8_t entries[Entries][Width];
};

/// For IQ1_S and IQ1_M. The values -1, 0 and 1 are stored as 0, 8 and 16: eighths above -1.
extern const Grid<2048, 8> iq1_grid;

/// These hold magnitudes.
extern const Grid<256, 8> iq2_xxs_grid;
extern const Grid<512, 8> iq2_xs_grid;
extern const Grid<1024, 8> iq2_s_grid;
extern const Grid<256, 4> iq3_xxs_grid;
extern const Grid<512, 4> iq3_s_grid;

}  // namespace hearth
