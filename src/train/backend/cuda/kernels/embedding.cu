#include "train/backend/cuda/kernels/octets.cuh"

// Looking up rows, and the gradient of a table without atomics. Memory bounds both.
//
// The sorted positions are cut into chunks of 32, so that a common token is shared by many warps. A
// warp sums 256 columns of each token's run in its chunk, into part (token + chunk), which no other
// run has. A second kernel adds each token's parts, in order.

namespace hearth::train::gpu {
namespace {

constexpr int warp_columns = warp_size * octet;

template <class T>
__global__ void embed_kernel(Embed op) {
  await_inputs();
  const Place place(op.out);
  if (!place.exists) return;
  const int token = row_of<int>(op.tokens)[place.row];
  store(place.in<T>(op.out), load(row_of<T>(op.table, token) + place.column, token >= 0));
}

struct TableJob {
  EmbedBackward op;
  Matrix parts;
};

template <class T>
__global__ void sum_runs_kernel(TableJob job) {
  await_inputs();
  const auto& [order, d_out, gates, d_table] = job.op;
  const int chunk = warp_number();
  const int column = blockIdx.y * warp_columns + lane_index() * octet;
  const bool has_column = column < d_out.columns;
  const int count = min(warp_size, row_of<int>(order.starts)[d_table.rows] - chunk * warp_size);
  if (count <= 0) return;
  const int own_position =
      row_of<int>(order.positions)[chunk * warp_size + min(lane_index(), count - 1)];
  const int own_token = row_of<int>(order.tokens)[own_position];
  const int head = gates && has_column ? column / (d_out.columns / gates.columns) : 0;

  constexpr int in_flight = 8;
  Octet sum{};
  for (int first = 0; first < count; first += in_flight) {
    Stored<T> rows[in_flight];
    float gains[in_flight];
    HEARTH_UNROLL for (int i = 0; i < in_flight; ++i) {
      const int position = __shfl_sync(cuda::all_lanes, own_position, first + i);
      rows[i] = fetch(row_of<T>(d_out, position) + column, has_column);
      gains[i] = gates ? row_of<float>(gates, position)[head] : 1;
    }
    HEARTH_UNROLL for (int i = 0; i < in_flight; ++i) {
      const int token = __shfl_sync(cuda::all_lanes, own_token, first + i);
      const int next = __shfl_sync(cuda::all_lanes, own_token, first + i + 1);
      if (first + i >= count) continue;
      sum = sum + gains[i] * rows[i].open();
      if (next == token && first + i + 1 < count) continue;
      if (has_column) store(row_of<float>(job.parts, token + chunk) + column, sum);
      sum = {};
    }
  }
}

__global__ void add_parts_kernel(TableJob job) {
  await_inputs();
  const Place place(job.op.d_table);
  if (!place.exists) return;
  const int* run = row_of<int>(job.op.order.starts) + place.row;
  if (run[0] == run[1]) return;
  Octet sum = load(place.in<float>(job.op.d_table));
  const int last = (run[1] - 1) / warp_size;
#pragma unroll 8
  for (int chunk = run[0] / warp_size; chunk <= last; ++chunk)
    sum = sum + load(row_of<float>(job.parts, place.row + chunk) + place.column);
  store(place.in<float>(job.op.d_table), sum);
}

}  // namespace

void run(Context& context, const Embed& op) {
  launch(context, HEARTH_FOR_TYPE(op.out, embed_kernel), thread_an_octet(op.out), op);
}

void run(Context& context, const EmbedBackward& op) {
  const int chunks = divide_up(op.d_out.rows, warp_size);
  const TableJob job{
      op, scratch(context, ScratchKind::Intermediate, op.d_table.rows + chunks, op.d_out.columns)};
  cuda::LaunchShape shape = warp_a_row(chunks);
  shape.blocks.y = divide_up(op.d_out.columns, warp_columns);
  launch(context, HEARTH_FOR_TYPE(op.d_out, sum_runs_kernel), shape, job);
  launch(context, add_parts_kernel, thread_an_octet(op.d_table), job);
}

}  // namespace hearth::train::gpu
