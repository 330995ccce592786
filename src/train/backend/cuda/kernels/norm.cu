#include "train/backend/cuda/kernels/octets.cuh"

// RMSNorm, with the blend before it. A warp holds a row in registers, Count octets a lane, so each
// matrix passes through memory once. That bounds it.

namespace hearth::train::gpu {
namespace {

HEARTH_DEVICE int column_of(int i) {
  return (i * warp_size + lane_index()) * octet;
}

template <class T, int Count>
struct HeldRow {
  /// Zeros for an absent matrix, or one that is not `wanted`.
  HEARTH_DEVICE HeldRow(const Matrix& x, int row, bool wanted = true) {
    HEARTH_UNROLL for (int i = 0; i < Count; ++i) {
      parts[i] = fetch(row_of<T>(x, row) + column_of(i), wanted && x && column_of(i) < x.columns);
    }
  }

  HEARTH_DEVICE Octet operator[](int i) const { return parts[i].open(); }

  Stored<T> parts[Count];
};

/// What is to be normalized.
template <class T, int Count, bool Blends>
struct Input {
  HEARTH_DEVICE Input(const Norm& op, int row)
      : x(op.x, row),
        other(op.blend.other, row, Blends),
        x_weight(Blends ? *row_of<float>(op.blend.x_weight) : 1),
        other_weight(Blends ? *row_of<float>(op.blend.other_weight) : 0) {}

  HEARTH_DEVICE Octet operator[](int i) const {
    return Blends ? x_weight * x[i] + other_weight * other[i] : x[i];
  }

  HEARTH_DEVICE float inverse_rms(const Norm& op) const {
    float squares = 0;
    HEARTH_UNROLL for (int i = 0; i < Count; ++i) squares += dot((*this)[i], (*this)[i]);
    return rsqrtf(reduce_lanes(squares, Sum()) / op.x.columns + op.epsilon);
  }

  HeldRow<T, Count> x, other;
  float x_weight, other_weight;
};

HEARTH_DEVICE Octet gained(const Matrix& gain, int i, const Octet& x) {
  return gain ? x * load(row_of<float>(gain) + column_of(i), column_of(i) < gain.columns) : x;
}

template <class T, int Count, bool Blends>
__global__ void __launch_bounds__(block_threads) norm_kernel(Norm op) {
  await_inputs();
  const int row = warp_number();
  if (row >= op.x.rows) return;
  const Input<T, Count, Blends> input(op, row);
  const float inverse_rms = input.inverse_rms(op);
  HEARTH_UNROLL for (int i = 0; i < Count; ++i) {
    if (column_of(i) >= op.x.columns) continue;
    store(row_of<T>(op.out, row) + column_of(i), gained(op.gain, i, inverse_rms * input[i]));
    if (Blends) store(row_of<T>(op.blended, row) + column_of(i), input[i]);
  }
}

struct NormJob {
  NormBackward op;
  Matrix gain_parts;    // a row for each warp
  Matrix weight_parts;  // the same, of the blend's two weights
};

/// A warp takes several rows, to keep the parts few.
constexpr int warp_rows = 8;

template <class T, int Count, bool Blends>
__global__ void __launch_bounds__(block_threads) norm_backward_kernel(NormJob job) {
  await_inputs();
  const NormBackward& op = job.op;
  const Norm& norm = op.forward;
  const int first = warp_number() * warp_rows;
  if (first >= norm.x.rows) return;
  float d_x_weight = 0, d_other_weight = 0;
  for (int row = first; row < min(first + warp_rows, norm.x.rows); ++row) {
    const Input<T, Count, Blends> input(norm, row);
    const HeldRow<T, Count> d_out(op.d_out, row), d_input(op.d_input, row);
    const HeldRow<T, Count> d_other(op.d_blend.other, row, Blends && op.adds_to_other);
    const float inverse_rms = input.inverse_rms(norm);
    float along = 0;
    HEARTH_UNROLL for (int i = 0; i < Count; ++i) along +=
        dot(gained(norm.gain, i, d_out[i]), input[i]);
    along = reduce_lanes(along, Sum()) * inverse_rms * inverse_rms / norm.x.columns;

    HEARTH_UNROLL for (int i = 0; i < Count; ++i) {
      const int column = column_of(i);
      if (column >= norm.x.columns) continue;
      const Octet d =
          inverse_rms * (gained(norm.gain, i, d_out[i]) + -along * input[i]) + d_input[i];
      store(row_of<T>(op.d_x, row) + column, input.x_weight * d);
      if (norm.gain) {
        float* part = row_of<float>(job.gain_parts, warp_number()) + column;
        store(part, load(part, row > first) + inverse_rms * input[i] * d_out[i]);
      }
      if (!Blends) continue;
      store(row_of<T>(op.d_blend.other, row) + column, d_other[i] + input.other_weight * d);
      d_x_weight += dot(d, input.x[i]);
      d_other_weight += dot(d, input.other[i]);
    }
  }
  if (!Blends) return;
  const float2 sums = {reduce_lanes(d_x_weight, Sum()), reduce_lanes(d_other_weight, Sum())};
  if (lane_index() == 0) row_of<float2>(job.weight_parts)[warp_number()] = sums;
}

/// Calls body.operator()<Count, Blends>().
void for_form(const Norm& op, auto body) {
  const auto with_count = [&]<int Count>() {
    if (op.blend.other) return body.template operator()<Count, true>();
    body.template operator()<Count, false>();
  };
  if (op.x.columns <= 512) return with_count.template operator()<2>();
  if (op.x.columns <= 1024) return with_count.template operator()<4>();
  with_count.template operator()<max_norm_width / (warp_size * octet)>();
}

}  // namespace

void run(Context& context, const Norm& op) {
  for_form(op, [&]<int Count, bool Blends>() {
    launch(context, HEARTH_FOR_TYPE(op.x, norm_kernel, Count, Blends), warp_a_row(op.x.rows), op);
  });
}

void run(Context& context, const NormBackward& op) {
  const Norm& norm = op.forward;
  const int warps = divide_up(norm.x.rows, warp_rows);
  const NormJob job{op, scratch(context, ScratchKind::Intermediate, warps, norm.gain.columns),
                    scratch(context, ScratchKind::Groups, warps, 2)};
  for_form(norm, [&]<int Count, bool Blends>() {
    launch(context, HEARTH_FOR_TYPE(norm.x, norm_backward_kernel, Count, Blends), warp_a_row(warps),
           job);
  });
  if (norm.gain) add_column_sums(context, job.gain_parts, op.d_gain);
  if (!norm.blend.other) return;
  add_column_sums(context, job.weight_parts.strip(0, 1), op.d_blend.x_weight);
  add_column_sums(context, job.weight_parts.strip(1, 1), op.d_blend.other_weight);
}

}  // namespace hearth::train::gpu
