#pragma once

#include "formats/grids.h"

namespace hearth::cuda {

/// The tables of the grid types, as the GPU holds them.
struct Grids {
  Grid<2048, 8> iq1;
  Grid<256, 8> iq2_xxs;
  Grid<512, 8> iq2_xs;
  Grid<1024, 8> iq2_s;
  Grid<256, 4> iq3_xxs;
  Grid<512, 4> iq3_s;
};

}  // namespace hearth::cuda
