#pragma once

#include "amica/passes/layout.h"

// The contract between the threads of a pass and its kernel, which is built for each instruction
// set.

namespace hearth::amica {

/// A block holds this many samples of each source in turn.
constexpr int block_samples = 128;

template <class Real>
struct BlockJob {
  Layout layout;
  bool curvature;
  const Real* models;
  const Real* samples;
  const Real* kept;   // 1, or 0 for a sample that is rejected or past the end
  Real* likelihoods;  // a block's worth for each model
  Real* scratch;
  double* sums;  // which are added to
};

/// In rows of a block's length.
HEARTH_LAYOUT int scratch_rows(const Layout& layout) {
  const int held_sources = layout.models == 1 ? 1 : layout.models * layout.sources;
  return (layout.models + 2) * layout.stride() + held_sources * (4 * layout.terms + 1) +
         layout.models + 2;
}

struct CpuKernels {
  void (*add_float_block)(const BlockJob<float>&);
  void (*add_double_block)(const BlockJob<double>&);
};

}  // namespace hearth::amica
