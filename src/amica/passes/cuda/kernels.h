#pragma once

#include "amica/passes/layout.h"
#include "compute/cuda/runtime.h"

namespace hearth::amica::gpu {

constexpr int block_warps = 8;
constexpr int tile_unit = 8;

/// How a pass is divided.
struct Division {
  int tile_samples = 0;  // a multiple of the unit
  int blocks = 0;
  /// Warps that share 32 sources, each with its own samples and its own copy of their sums.
  int splits = 0;

  /// A block's sums are a model's, followed by more copies of all but the scores.
  constexpr int copy_size(const Layout& layout) const {
    return layout.sums_size() - layout.sum(TermSum::U, 0, 0);
  }
  constexpr int part_size(const Layout& layout) const {
    return layout.sums_size() + (splits - 1) * copy_size(layout);
  }
};

/// The numbers that a block keeps in shared memory for each sample of its tile.
constexpr int shared_per_sample(const Layout& layout) {
  return 2 * layout.stride() + layout.stride() / Layout::unit + 1;
}

template <class Real>
struct PassJob {
  Layout layout;
  Division division;
  const Real* models;
  const Real* samples;  // one after another
  const uint8_t* rejected;
  Real* likelihoods;  // of each model in turn
  Real* parts;        // of each block
  Real* sums;         // of each model: every sum is followed by what rounding has left out of it
  bool curvature = false;
  int model = 0;
};

template <class Real>
void run_pass(cuda::Context& context, PassJob<Real> job);

}  // namespace hearth::amica::gpu
