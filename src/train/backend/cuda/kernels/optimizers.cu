#include "train/backend/cuda/kernels/octets.cuh"

// AdamW and the parts of Muon around its products, with an octet a thread. Memory bounds AdamW, and
// the number of launches bounds Muon. A norm is summed in parts, which each block then adds up.

namespace hearth::train::gpu {
namespace {

HEARTH_DEVICE Octet moving_mean(const Octet& old, const Octet& fresh, float beta) {
  return beta * old + (1 - beta) * fresh;
}

HEARTH_DEVICE void set_weights(const Updated& target, const Place& place, const Octet& weights) {
  store(place.in<float>(target.weights), weights);
  if (target.narrow) store(place.in<Bf16>(target.narrow), weights);
}

HEARTH_DEVICE void store_block_sum(const Matrix& parts, float own) {
  const float sum = cuda::reduce_block(own, Sum());
  if (threadIdx.x == 0) row_of<float>(parts)[blockIdx.x] = sum;
}

/// Of term(0) to term(count - 1), by a whole block.
template <class Term>
HEARTH_DEVICE float block_sum(int count, Term term) {
  float sum = 0;
  for (int i = threadIdx.x; i < count; i += blockDim.x) sum += term(i);
  return cuda::reduce_block(sum, Sum());
}

__global__ void squares_kernel(SumSquares op) {
  await_inputs();
  const Place place(op.x);
  const Octet x = load(place.in<float>(op.x), place.exists);
  store_block_sum(op.total, dot(x, x));
}

__global__ void adam_kernel(AdamStep op) {
  await_inputs();
  const Place place(op.gradient);
  if (!place.exists) return;
  const Octet g = op.gradient_scale * load(place.in<float>(op.gradient));
  const Octet mean = moving_mean(load(place.in<float>(op.mean)), g, op.beta1);
  const Octet variance = moving_mean(load(place.in<float>(op.variance)), g * g, op.beta2);
  const auto step = [&](float w, float m, float v) {
    return w -
           op.rate * (m / op.correction1 / (sqrtf(v / op.correction2) + op.epsilon) + op.decay * w);
  };
  set_weights(op.target, place,
              each(step, load(place.in<float>(op.target.weights)), mean, variance));
  store(place.in<float>(op.mean), mean);
  store(place.in<float>(op.variance), variance);
}

struct DirectionJob {
  MuonDirection op;
  Matrix parts;
};

__global__ void momentum_kernel(DirectionJob job) {
  await_inputs();
  const MuonDirection& op = job.op;
  const Place place(op.gradient);
  const Octet g = op.gradient_scale * load(place.in<float>(op.gradient), place.exists);
  const Octet momentum = moving_mean(load(place.in<float>(op.momentum), place.exists), g, op.mu);
  if (place.exists) store(place.in<float>(op.momentum), momentum);
  const Octet x = moving_mean(momentum, g, op.mu);
  store_block_sum(job.parts, dot(x, x));
}

template <class T>
__global__ void direction_kernel(DirectionJob job) {
  await_inputs();
  const MuonDirection& op = job.op;
  const float squares =
      block_sum(job.parts.rows, [&](int i) { return row_of<float>(job.parts)[i]; });
  const Place place(op.gradient);
  if (!place.exists) return;
  const Octet x = moving_mean(load(place.in<float>(op.momentum)),
                              op.gradient_scale * load(place.in<float>(op.gradient)), op.mu);
  store(place.in<T>(op.out), 1 / (1.02F * sqrtf(squares) + 1e-6F) * x);
}

struct StepJob {
  MuonStep op;
  Matrix squares;  // of each line

  HEARTH_DEVICE bool by_row() const { return op.direction.rows >= op.direction.columns; }
  HEARTH_DEVICE float gain(int line) const {
    return rsqrtf(fmaxf(row_of<float>(op.variance)[line], 1e-10F));
  }
};

/// A warp a line.
template <class T>
__global__ void variance_kernel(StepJob job) {
  await_inputs();
  const Matrix& x = job.op.direction;
  const int line = warp_number(), length = min(x.rows, x.columns);
  if (line >= job.squares.rows) return;
  float squares = 0;
#pragma unroll 8
  for (int i = lane_index(); i < length; i += warp_size) {
    const float item = job.by_row() ? row_of<T>(x, line)[i] : row_of<T>(x, i)[line];
    squares += item * item;
  }
  squares = reduce_lanes(squares, Sum());
  if (lane_index() != 0) return;
  row_of<float>(job.squares)[line] = squares;
  float& variance = row_of<float>(job.op.variance)[line];
  variance = job.op.beta2 * variance + (1 - job.op.beta2) * squares / length;
}

template <class T>
__global__ void muon_step_kernel(StepJob job) {
  await_inputs();
  const MuonStep& op = job.op;
  const float* squares = row_of<float>(job.squares);
  const float before = block_sum(job.squares.rows, [&](int i) { return squares[i]; });
  const float after =
      block_sum(job.squares.rows, [&](int i) { return squares[i] * job.gain(i) * job.gain(i); });
  const float restore = sqrtf(before) / fmaxf(sqrtf(after), 1e-10F);
  const Place place(op.direction);
  if (!place.exists) return;
  Octet y = load(place.in<T>(op.direction));
  HEARTH_UNROLL for (int i = 0; i < octet; ++i) y[i] *=
      restore * job.gain(job.by_row() ? place.row : place.column + i);
  const auto step = [&](float w, float item) {
    return w - op.rate * (item + (item * w >= 0 ? op.decay * w : 0));
  };
  set_weights(op.target, place, each(step, load(place.in<float>(op.target.weights)), y));
}

}  // namespace

void run(Context& context, const SumSquares& op) {
  const cuda::LaunchShape shape = thread_an_octet(op.x);
  const Matrix parts = scratch(context, ScratchKind::Groups, shape.blocks.x, 1);
  launch(context, squares_kernel, shape, {op.x, parts});
  add_column_sums(context, parts, op.total);
}

void run(Context& context, const AdamStep& op) {
  launch(context, adam_kernel, thread_an_octet(op.gradient), op);
}

void run(Context& context, const MuonDirection& op) {
  const cuda::LaunchShape shape = thread_an_octet(op.gradient);
  const DirectionJob job{op, scratch(context, ScratchKind::Groups, shape.blocks.x, 1)};
  launch(context, momentum_kernel, shape, job);
  launch(context, HEARTH_FOR_TYPE(op.out, direction_kernel), shape, job);
}

void run(Context& context, const MuonStep& op) {
  const StepJob job{op, scratch(context, ScratchKind::Groups, op.variance.columns, 1)};
  launch(context, HEARTH_FOR_TYPE(op.direction, variance_kernel), warp_a_row(job.squares.rows),
         job);
  launch(context, HEARTH_FOR_TYPE(op.direction, muon_step_kernel), thread_an_octet(op.direction),
         job);
}

}  // namespace hearth::train::gpu
