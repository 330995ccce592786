#pragma once

#include <cstdint>

// The grids of magnitudes in grids.h, small enough to be looked up in vector registers.

namespace hearth {

/// A grid whose entries are 16 bits: for each value, its number among the levels. The even values
/// fill the low byte from its low bits up, and the odd ones the high byte.
template <int Entries, int Width>
struct alignas(64) PackedGrid {
  uint16_t entries[Entries];
  uint8_t levels[16];
};

extern const PackedGrid<256, 8> iq2_xxs_packed_grid;
extern const PackedGrid<512, 8> iq2_xs_packed_grid;
extern const PackedGrid<1024, 8> iq2_s_packed_grid;
extern const PackedGrid<256, 4> iq3_xxs_packed_grid;
extern const PackedGrid<512, 4> iq3_s_packed_grid;

}  // namespace hearth
