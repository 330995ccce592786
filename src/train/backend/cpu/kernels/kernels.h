#pragma once

#include "compute/cpu/kernels/panel.h"
#include "train/backend/cpu/kernel_table.h"

// The kernels that kernel_table.h describes, and what they share.

namespace hearth::cpu::HEARTH_ISA::training {

using namespace hearth::train;
// Running a model has operations of the same names.
using train::Attend;
using train::Blend;
using train::Norm;
using train::Product;

void pack_left(const PackedProduct& product, Range lines, int run);
void pack_right(const PackedProduct& product, Range lines, int run);
void multiply(const PackedProduct& product, Range rows, Range columns);
void add(const Add& op, Range rows);
void embed_backward(const EmbedBackward& op, Range tokens);
void norm(const Norm& op, Range rows);
void norm_backward(const NormBackward& op, Range rows, float* sums);
void activate(const Activate& op, Range rows);
void activate_backward(const ActivateBackward& op, Range rows);
void prepare_heads(const PrepareHeads& op, Range rows);
void prepare_heads_backward(const AttendBackward& backward, Range rows);
void gate_backward(const GateBackward& op, Range rows, float* sums);
void attend(const Attend& op, int sequence, int head, float* scratch);
void attend_backward(const AttendBackward& backward, int sequence, int head, float* scratch);
void cross_entropy(const CrossEntropy& op, Range rows, float* sums, float* spare_row);
float sum_squares(const Matrix& x, Range rows);
void adam_step(const AdamStep& op, Range rows);
float muon_momentum(const MuonDirection& op, Range rows);
void scale(const Matrix& x, Range rows, float gain);
void line_squares(const Matrix& x, float* sums);
void muon_step(const MuonStep& op, Range rows, const float* line_gains);

template <class T = float>
HEARTH_INLINE T* at(const Matrix& x, int64_t row = 0, int column = 0) {
  return reinterpret_cast<T*>(x.address + (row * x.stride + column) * sizeof(T));
}

HEARTH_INLINE Floats operator*(float gain, Floats x) {
  return splat(gain) * x;
}

HEARTH_INLINE Floats root(Floats x) {
  return each(
      [](FloatRegister r) {
#if HEARTH_REGISTER_BYTES == 64
        return FloatRegister(_mm512_sqrt_ps(r));
#elif HEARTH_REGISTER_BYTES == 32
        return FloatRegister(_mm256_sqrt_ps(r));
#else
        return FloatRegister{__builtin_sqrtf(r[0]), __builtin_sqrtf(r[1]), __builtin_sqrtf(r[2]),
                             __builtin_sqrtf(r[3])};
#endif
      },
      x);
}

/// It keeps NaN.
HEARTH_INLINE Floats positive_part(Floats x) {
  return max(splat(0.0F), x);
}

/// Calls body(row, column) for each vector of some rows.
template <class Body>
HEARTH_INLINE void for_vectors(Range rows, int width, Body body) {
  for (int r = rows.first; r < rows.end; ++r) {
    for (int c = 0; c < width; c += lanes) body(r, c);
  }
}

HEARTH_INLINE float dot(const float* a, const float* b, int width) {
  Floats sum = splat(0.0F);
  for (int c = 0; c < width; c += lanes) sum = fma(load(a + c), load(b + c), sum);
  return sum_lanes(sum);
}

HEARTH_INLINE void add_scaled(float* to, float gain, const float* from, int width) {
  for (int c = 0; c < width; c += lanes)
    store(to + c, fma(splat(gain), load(from + c), load(to + c)));
}

/// Sums that fill the registers.
template <class Vector>
using TileSums = Vector[float_tile_rows][panel_vectors];

/// Adds to each row r the sum over k of left(r, k), a single word, times right(k, v).
template <class Vector, class Left, class Right, class MultiplyAdd>
HEARTH_INLINE void add_tile_products(TileSums<Vector>& sums, int depth, Left left, Right right,
                                     MultiplyAdd multiply_add) {
  int64_t k = 0;
  do {
    Vector columns[panel_vectors];
    HEARTH_UNROLL for (int v = 0; v < panel_vectors; ++v) columns[v] = right(k, v);
    HEARTH_UNROLL for (int r = 0; r < float_tile_rows; ++r) {
      const Vector word = splat(left(r, k));
      HEARTH_UNROLL for (int v = 0; v < panel_vectors; ++v) sums[r][v] =
          multiply_add(columns[v], word, sums[r][v]);
    }
  } while (++k < depth);
}

}  // namespace hearth::cpu::HEARTH_ISA::training
