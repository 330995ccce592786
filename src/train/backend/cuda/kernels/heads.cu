#include "train/backend/cuda/kernels/octets.cuh"

// Rotation, the norm of each head and gated value embeddings, in place. A warp takes a token, and
// a run of 4 to 16 lanes takes a head, so a lane keeps its place in every head. Memory bounds it.

namespace hearth::train::gpu {
namespace {

constexpr int sweep = warp_size * octet;  // the columns that a warp takes at once
constexpr int sweeps_in_flight = 4;

class HeadLane {
 public:
  HEARTH_DEVICE HeadLane(const PrepareHeads& op, int row) : op_(op), lanes_(op.heads.size / octet) {
    const int t = row % op.heads.context;
    cosines_ = load(row_of<float>(op.cosines, t) + rank() * octet, bool(op.cosines));
    sines_ = load(row_of<float>(op.sines, t) + rank() * octet, bool(op.cosines));
  }

  HEARTH_DEVICE int rank() const { return lane_index() & (lanes_ - 1); }
  HEARTH_DEVICE int head_at(int column) const { return column >> (__ffs(op_.heads.size) - 1); }
  HEARTH_DEVICE float sum(float x) const { return reduce_lanes(x, Sum(), lanes_); }

  /// A `sign` of -1 turns it back.
  HEARTH_DEVICE Octet rotate(const Octet& x, float sign) const {
    if (!op_.cosines) return x;
    Octet partner;
    HEARTH_UNROLL for (int i = 0; i < octet; ++i) {
      partner[i] = op_.pairing == Pairing::Halves
                       ? __shfl_xor_sync(cuda::all_lanes, x[i], lanes_ / 2)
                       : x[i ^ 1];
    }
    return x * cosines_ + sign * sines_ * partner;
  }

 private:
  const PrepareHeads& op_;
  int lanes_;
  Octet cosines_, sines_;
};

template <class T>
HEARTH_DEVICE void add_values(const PrepareHeads& op, const HeadLane& lane, int row) {
  const int token = row_of<int>(op.tokens)[row];
  T* values = row_of<T>(op.qkv, row) + op.heads.value_column(0);
  for (int first = 0; first < op.table.columns; first += sweep) {
    const int column = first + lane_index() * octet, head = lane.head_at(column);
    const bool exists = column < op.table.columns;
    const Octet value = load(values + column, exists);
    const Octet extra = load(row_of<T>(op.table, token) + column, exists && token >= 0);
    float z = 0;
    for (int c = lane.rank() * octet; exists && c < op.gate_weights.columns; c += op.heads.size)
      z += dot(load(row_of<float>(op.gate_weights, head) + c),
               load(row_of<T>(op.gate_input, row) + c));
    const float gate = 2 / (1 + __expf(-lane.sum(z)));
    if (exists) store(values + column, value + gate * extra);
    if (exists && lane.rank() == 0) row_of<float>(op.gates, row)[head] = gate;
  }
}

template <class T>
__global__ void __launch_bounds__(block_threads)
    prepare_kernel(__grid_constant__ const PrepareHeads op) {
  await_inputs();
  const int row = warp_number();
  if (row >= op.qkv.rows) return;
  const HeadLane lane(op, row);
  T* items = row_of<T>(op.qkv, row);
  const int width = op.heads.value_column(0);
  for (int first = 0; first < width; first += sweeps_in_flight * sweep) {
    const auto column = [&](int i) { return first + i * sweep + lane_index() * octet; };
    Stored<T> held[sweeps_in_flight];
    HEARTH_UNROLL for (int i = 0; i < sweeps_in_flight; ++i) held[i] =
        fetch(items + column(i), column(i) < width);
    HEARTH_UNROLL for (int i = 0; i < sweeps_in_flight; ++i) {
      const Octet x = lane.rotate(held[i].open(), 1);
      const float gain =
          op.inverse_rms ? rsqrtf(lane.sum(dot(x, x)) / op.heads.size + op.epsilon) : 1;
      if (column(i) >= width) continue;
      store(items + column(i), gain * x);
      if (op.inverse_rms && lane.rank() == 0)
        row_of<float>(op.inverse_rms, row)[lane.head_at(column(i))] = gain;
    }
  }
  if (op.table) add_values<T>(op, lane, row);
}

template <class T>
__global__ void gate_gradient_kernel(AttendBackward backward) {
  await_inputs();
  const PrepareHeads& op = backward.prepare;
  const int row = warp_number();
  if (row >= op.qkv.rows) return;
  const int token = row_of<int>(op.tokens)[row];
  const T* d_values = row_of<T>(backward.d_qkv, row) + op.heads.value_column(0);
  for (int first = 0; first < op.table.columns; first += sweep) {
    const int column = first + lane_index() * octet, head = column / op.heads.size;
    const bool exists = column < op.table.columns;
    const float gate = exists ? row_of<float>(op.gates, row)[head] : 0;
    const float d_gate =
        reduce_lanes(dot(load(d_values + column, exists),
                         load(row_of<T>(op.table, token) + column, exists && token >= 0)),
                     Sum(), op.heads.size / octet);
    if (exists && column % op.heads.size == 0)
      row_of<float>(backward.d_gates, row)[head] = d_gate * gate * (1 - gate / 2);
  }
}

template <class T>
__global__ void __launch_bounds__(block_threads)
    prepare_backward_kernel(__grid_constant__ const AttendBackward backward) {
  await_inputs();
  const PrepareHeads& op = backward.prepare;
  const int row = warp_number();
  if (row >= op.qkv.rows) return;
  const HeadLane lane(op, row);
  T* items = row_of<T>(backward.d_qkv, row);
  const int width = op.heads.value_column(0);
  for (int first = 0; first < width; first += sweeps_in_flight * sweep) {
    const auto column = [&](int i) { return first + i * sweep + lane_index() * octet; };
    Stored<T> held[sweeps_in_flight], normed[sweeps_in_flight];
    float gains[sweeps_in_flight];
    HEARTH_UNROLL for (int i = 0; i < sweeps_in_flight; ++i) {
      const bool has_norm = op.inverse_rms && column(i) < width;
      held[i] = fetch(items + column(i), column(i) < width);
      normed[i] = fetch(row_of<T>(op.qkv, row) + column(i), has_norm);
      gains[i] = has_norm ? row_of<float>(op.inverse_rms, row)[lane.head_at(column(i))] : 1;
    }
    HEARTH_UNROLL for (int i = 0; i < sweeps_in_flight; ++i) {
      const Octet d = held[i].open(), y = normed[i].open();
      const float along = lane.sum(dot(d, y)) / op.heads.size;
      const Octet d_x = lane.rotate(gains[i] * (d + -along * y), -1);
      if (column(i) < width) store(items + column(i), d_x);
    }
  }
}

struct GateJob {
  GateBackward op;
  Matrix parts;  // a copy of the weights' shape for each block
};

constexpr int gate_rows = 128;

/// A block takes `gate_rows` tokens: first with an octet of the input a thread, then a weight.
template <class T>
__global__ void gate_backward_kernel(GateJob job) {
  await_inputs();
  const GateBackward& op = job.op;
  const int first = blockIdx.x * gate_rows, rows = min(gate_rows, op.input.rows - first);
  const int channels = op.weights.columns, octets = channels / octet;
  for (int i = threadIdx.x; i < rows * octets; i += blockDim.x) {
    const int row = first + i / octets, column = i % octets * octet;
    Octet d = load(row_of<T>(op.d_input, row) + column);
    for (int head = 0; head < op.weights.rows; ++head)
      d = d + row_of<float>(op.d_gates, row)[head] * load(row_of<float>(op.weights, head) + column);
    store(row_of<T>(op.d_input, row) + column, d);
  }
  for (int i = threadIdx.x; i < job.parts.columns; i += blockDim.x) {
    float sum = 0;
#pragma unroll 16
    for (int row = first; row < first + rows; ++row)
      sum += row_of<float>(op.d_gates, row)[i / channels] *
             float(row_of<T>(op.input, row)[i % channels]);
    row_of<float>(job.parts, blockIdx.x)[i] = sum;
  }
}

}  // namespace

void run(Context& context, const PrepareHeads& op) {
  launch(context, HEARTH_FOR_TYPE(op.qkv, prepare_kernel), warp_a_row(op.qkv.rows), op);
}

void find_gate_gradients(Context& context, const AttendBackward& op) {
  launch(context, HEARTH_FOR_TYPE(op.d_qkv, gate_gradient_kernel), warp_a_row(op.d_qkv.rows), op);
}

void unprepare_queries_and_keys(Context& context, const AttendBackward& op) {
  launch(context, HEARTH_FOR_TYPE(op.d_qkv, prepare_backward_kernel), warp_a_row(op.d_qkv.rows),
         op);
}

void run(Context& context, const GateBackward& op) {
  const int blocks = divide_up(op.input.rows, gate_rows);
  const GateJob job{op, scratch(context, ScratchKind::Intermediate, blocks, op.weights.size())};
  launch(context, HEARTH_FOR_TYPE(op.input, gate_backward_kernel), {dim3(blocks), block_threads},
         job);
  add_column_sums(context, job.parts, op.d_weights);
}

}  // namespace hearth::train::gpu
