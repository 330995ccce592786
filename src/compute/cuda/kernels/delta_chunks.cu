#include <algorithm>

#include "compute/cuda/kernels/delta_net.cuh"
#include "compute/cuda/kernels/mma.cuh"
#include "compute/cuda/kernels/ring.cuh"

// The chunked scan of Gated DeltaNet, after Yang, Kautz and Hatamizadeh (2024). Within a chunk, let
// D[t][s] be the share of the matrix that is kept from token s to token t, and g[t] that from the
// chunk's start. With K, Q and V holding a token in each row, and M the matrix at the start:
//   U  = T (V - g K M)           T = D * (I + beta K K^T below the diagonal)^-1 beta
//   O  = g Q M + P U             P = D * Q K^T
//   M' = g[last] M + K^T D[last] U
// The first kernel finds T and P for all chunks at once, the second carries M from chunk to chunk
// on tensor cores, and the third norms and gates O. V and then O lie in the output's rows.
//
// The state must keep float32's accuracy, so each factor is split into two float16, and each
// product takes three. The scan is bound by one warp's chain of products, the others by memory.

namespace hearth::cuda {
namespace {

constexpr int key_items = max_chunked_keys;
constexpr int history = DeltaShape::history;
constexpr int prepare_threads = 2 * key_items;
constexpr int prepare_warps = prepare_threads / warp_size;
constexpr int scan_warps = 4;
constexpr int scan_threads = scan_warps * warp_size;
constexpr int warp_values = 16;
constexpr int gate_warps = 8;
static_assert(chunk_rows == warp_size);

constexpr float split_gain = 1024;  // keeps the low parts out of the subnormal range

/// Rows of numbers no larger than about 1, each the sum of two float16.
template <int Count, int Width>
struct SplitRows {
  static constexpr int stride = Width + row_padding;

  HEARTH_DEVICE void set(int row, int column, float x) {
    high[row][column] = __float2half_rn(split_gain * x);
    low[row][column] = __float2half_rn(split_gain * x - __half2float(high[row][column]));
  }

  alignas(16) __half high[Count][stride];
  alignas(16) __half low[Count][stride];
};

/// Of one key head in one chunk: K, and then Q.
using ChunkKeys = SplitRows<2 * chunk_rows, key_items>;

/// Of one value head in one chunk.
struct ChunkMixing {
  SplitRows<chunk_rows, chunk_rows> deltas, outputs;  // T and P
  float from_start[chunk_rows];                       // g
  float to_end[chunk_rows];                           // D[last]
};

static_assert(sizeof(ChunkKeys) % RingShape::line == 0 &&
              sizeof(ChunkMixing) % RingShape::line == 0);

struct ChunkJob {
  DeltaJob delta;
  ChunkKeys* keys;      // [chunk][key head]
  ChunkMixing* mixing;  // [chunk][value head]
  RingShape ring;
};

/// How many rows a chunk has, which may be none. A whole warp must ask.
HEARTH_DEVICE int rows_in_chunk(const DeltaJob& job, int chunk) {
  const CellUse owner = job.uses[chunk * chunk_rows];
  const int row = chunk * chunk_rows + history + lane_index();
  return __popc(__ballot_sync(
      all_lanes, owner.tentative == 0 && row < job.qkv.count && job.uses[row].to == owner.to));
}

/// One key head of one chunk, with the value heads that share it.
class ChunkPreparation {
 public:
  struct Shared {
    alignas(16) float items[2][chunk_rows][key_items + 4];  // keys, then queries
    alignas(16) float dots[2][chunk_rows][chunk_rows];      // of each with the keys
  };

  HEARTH_DEVICE ChunkPreparation(const ChunkJob& job, Shared& shared, int count)
      : job_(job.delta),
        shared_(shared),
        key_head_(blockIdx.x),
        first_row_(blockIdx.y * chunk_rows + history),
        count_(count),
        keys_(job.keys[blockIdx.y * gridDim.x + key_head_]),
        mixing_(job.mixing + blockIdx.y * job_.shape.value_heads) {}

  HEARTH_DEVICE void run() {
    convolve_channels();
    __syncthreads();
    for (int i = warp_index(); i < 2 * chunk_rows; i += prepare_warps)
      normalize(i / chunk_rows, i % chunk_rows);
    __syncthreads();
    compute_dots();
    __syncthreads();
    for (int i = warp_index(); i < job_.sharers(); i += prepare_warps)
      compute_mixing(job_.sharer_of(key_head_, i));
  }

 private:
  /// Calls take(token, result) for every token, with zeros where there is no row or no channel.
  template <class Take>
  HEARTH_DEVICE void convolve(int column, bool exists, Take take) const {
    float raw[history + chunk_rows];
#pragma unroll
    for (int t = -history; t < chunk_rows; ++t)
      raw[history + t] = exists && t < count_ ? job_.qkv[first_row_ + t][column] : 0;
    Convolution convolution{exists ? job_.filter[column] : float4{}, {raw[0], raw[1], raw[2]}};
#pragma unroll
    for (int t = 0; t < chunk_rows; ++t)
      take(t, t < count_ ? convolution.next(raw[history + t]) : 0);
  }

  HEARTH_DEVICE void convolve_channels() const {
    const int is_query = threadIdx.x / key_items, item = threadIdx.x % key_items;
    convolve((is_query ? job_.query_column(key_head_) : job_.key_column(key_head_)) + item,
             item < job_.shape.key_size,
             [&](int t, float x) { shared_.items[is_query][t][item] = x; });
    const int size = job_.shape.value_size;
    for (int i = threadIdx.x; i < job_.sharers() * size; i += prepare_threads) {
      const int head = job_.sharer_of(key_head_, i / size);
      convolve(job_.value_column(head) + i % size, true, [&](int t, float x) {
        if (t < count_) job_.out[first_row_ + t][head * size + i % size] = x;
      });
    }
  }

  HEARTH_DEVICE void normalize(int is_query, int t) const {
    const int first = 4 * lane_index();
    float4& x = reinterpret_cast<float4&>(shared_.items[is_query][t][first]);
    x = unit_gain(WholeWarp::sum(dot(x, x)), is_query ? job_.shape.key_size : 1) * x;
    const float4 y = split_gain * x;
    const int row = is_query * chunk_rows + t;
    reinterpret_cast<uint2&>(keys_.high[row][first]) = pack_halves(y);
    reinterpret_cast<uint2&>(keys_.low[row][first]) = {pack_remainders(y.x, y.y),
                                                       pack_remainders(y.z, y.w)};
  }

  /// A lane has one key, and a warp a few keys or queries to multiply it by.
  HEARTH_DEVICE void compute_dots() const {
    constexpr int count = 2 * chunk_rows / prepare_warps;
    const int is_query = warp_index() * count / chunk_rows,
              first = warp_index() * count % chunk_rows;
    float sums[count] = {};
#pragma unroll 4
    for (int k = 0; k < key_items; k += 4) {
      const auto four = [&](int which, int t) {
        return reinterpret_cast<const float4&>(shared_.items[which][t][k]);
      };
      const float4 key = four(0, lane_index());
#pragma unroll
      for (int i = 0; i < count; ++i) sums[i] = dot(key, four(is_query, first + i), sums[i]);
    }
#pragma unroll
    for (int i = 0; i < count; ++i) shared_.dots[is_query][first + i][lane_index()] = sums[i];
  }

  /// Lane s has token s, and column s of T and P, which it finds by forward substitution.
  HEARTH_DEVICE void compute_mixing(int head) const {
    const int s = lane_index();
    float kept = 1, beta = 0;
    if (s < count_) {
      kept = share_kept(job_.decay[head], job_.alpha[first_row_ + s][head] + job_.alpha_bias[head]);
      beta = sigmoid(job_.beta[first_row_ + s][head]);
    }
    ChunkMixing& out = mixing_[head];
    float inverse[chunk_rows], since_own = 1, from_start = 1;
#pragma unroll
    for (int t = 0; t < chunk_rows; ++t) {
      float sum = 0;
#pragma unroll
      for (int j = 0; j < t; ++j) sum = fmaf(shared_.dots[0][t][j], inverse[j], sum);
      inverse[t] = fmaf(-__shfl_sync(all_lanes, beta, t), sum, t == s ? 1 : 0);
      const float kept_at_t = __shfl_sync(all_lanes, kept, t);
      (t > s ? since_own : from_start) *= kept_at_t;
      out.deltas.set(t, s, since_own * inverse[t] * beta);
      out.outputs.set(t, s, t >= s ? since_own * shared_.dots[1][t][s] : 0);
    }
    out.from_start[s] = from_start;
    out.to_end[s] = since_own;
  }

  const DeltaJob& job_;
  Shared& shared_;
  int key_head_, first_row_, count_;
  ChunkKeys& keys_;
  ChunkMixing* mixing_;
};

__global__ __launch_bounds__(prepare_threads,
                             3) void prepare_kernel(const __grid_constant__ ChunkJob job) {
  __shared__ ChunkPreparation::Shared shared;
  await_inputs();
  const int count = rows_in_chunk(job.delta, blockIdx.y);
  if (count > 0) ChunkPreparation(job, shared, count).run();
}

/// A warp's 16 values by Width keys or tokens, in the layout of sums. The scan works on transposes,
/// so that each result is the left factor of the next product, and never leaves its registers.
template <int Width>
struct Strip {
  /// Calls body(item, its value, its column).
  template <class Body>
  HEARTH_DEVICE void each(Body body) {
#pragma unroll
    for (int i = 0; i < Width / 2; ++i) {
      body(tiles[i / 4].items[i % 4], lane_index() / 4 + i % 4 / 2 * 8,
           i / 4 * 8 + lane_index() % 4 * 2 + i % 2);
    }
  }

  /// Count of its columns, from `first` on.
  template <int Count>
  HEARTH_DEVICE Strip<Count>& columns(int first) {
    return reinterpret_cast<Strip<Count>&>(tiles[first / 8]);
  }

  /// Item by item: this = combine(this, other, column).
  template <class Combine>
  HEARTH_DEVICE void merge(const Strip& other, Combine combine) {
    int i = 0;
    each([&](float& item, int, int column) {
      item = combine(item, other.tiles[i / 4].items[i % 4], column);
      ++i;
    });
  }

  SumFragment tiles[Width / 8];
};

/// A strip as a left factor.
template <int Depth>
class Factor {
 public:
  HEARTH_DEVICE explicit Factor(Strip<Depth>& strip) : strip_(strip) {
    float tops[4] = {};  // apart, to shorten the chain
    int i = 0;
    strip.each([&](float item, int, int) {
      tops[i % 4] = fmaxf(tops[i % 4], fabsf(item));
      ++i;
    });
    scale_ = HalfScale::for_largest(
        largest_in_warp(magnitude_bits(float4{tops[0], tops[1], tops[2], tops[3]})));
  }

  /// Its product with each of these rows.
  template <int Count>
  HEARTH_DEVICE Strip<Count> dots(const SplitRows<Count, Depth>& rows) const {
    return multiply<Count>(rows, [&](const auto& part, int k, int n) {
      return load_columns(&part[n][k], rows.stride);
    });
  }

  /// The sum of the keys, weighted by it, in Width of their columns.
  template <int Width>
  HEARTH_DEVICE Strip<Width> mix(const ChunkKeys& keys, int first) const {
    return multiply<Width>(keys, [&](const auto& part, int k, int n) {
      return load_columns_transposed(&part[k][first + n], keys.stride);
    });
  }

 private:
  template <int Width, class Rows, class Load>
  HEARTH_DEVICE Strip<Width> multiply(const Rows& rows, Load load) const {
    Strip<Width> result{};
#pragma unroll
    for (int k = 0; k < Depth; k += 16) {
      Strip<16> own = strip_.template columns<16>(k);
      own.each([&](float& item, int, int) { item *= scale_.in; });
      const RowFragment high = as_rows(own.tiles, pack_halves),
                        low = as_rows(own.tiles, pack_remainders);
      ColumnPair highs[Width / 16], lows[Width / 16];
#pragma unroll
      for (int n = 0; n < Width / 16; ++n) {
        highs[n] = load(rows.high, k, 16 * n);
        lows[n] = load(rows.low, k, 16 * n);
      }
      const auto add = [&](const RowFragment& a, const ColumnPair* b) {
#pragma unroll
        for (int n = 0; n < Width / 16; ++n) multiply_add(result.tiles + 2 * n, a, b[n]);
      };
      add(high, highs);
      add(high, lows);
      add(low, highs);
    }
    const float gain = scale_.out * (1 / split_gain);
    result.each([&](float& item, int, int) { item *= gain; });
    return result;
  }

  Strip<Depth>& strip_;
  HalfScale scale_;
};

/// Takes `rows`, which hold V and are left holding O, into a warp's strip of the matrix.
HEARTH_DEVICE void scan_chunk(const ChunkKeys& keys, const ChunkMixing& mixing,
                              const RowsView& rows, Strip<key_items>& matrix) {
  // What is not there reads as the nearest that is, and meets only zeros or is dropped.
  Strip<chunk_rows> errors;
  errors.each([&](float& item, int value, int t) {
    item = rows[min(t, rows.count - 1)][min(value, rows.width - 1)];
  });

  Strip<2 * chunk_rows> known = Factor(matrix).dots(keys);
  errors.merge(known.columns<chunk_rows>(0),
               [&](float v, float past, int t) { return fmaf(-mixing.from_start[t], past, v); });
  Strip<chunk_rows> deltas = Factor(errors).dots(mixing.deltas);
  Strip<chunk_rows> outputs = Factor(deltas).dots(mixing.outputs);
  outputs.merge(known.columns<chunk_rows>(chunk_rows), [&](float recent, float past, int t) {
    return fmaf(mixing.from_start[t], past, recent);
  });
  __syncwarp();
  outputs.each([&](float item, int value, int t) {
    if (t < rows.count && value < rows.width) rows[t][value] = item;
  });

  deltas.each([&](float& item, int, int t) { item *= mixing.to_end[t]; });
  const Factor lasting(deltas);
  const float kept = mixing.from_start[chunk_rows - 1];
  constexpr int span = key_items / 2;
#pragma unroll
  for (int first = 0; first < key_items; first += span) {
    matrix.columns<span>(first).merge(
        lasting.mix<span>(keys, first),
        [&](float item, float added, int) { return fmaf(kept, item, added); });
  }
}

HEARTH_DEVICE void scan_sequence(const ChunkJob& chunks, int first_row, int end) {
  const DeltaJob& job = chunks.delta;
  const DeltaShape& shape = job.shape;
  const int head = blockIdx.x, first_value = (blockIdx.z * scan_warps + warp_index()) * warp_values;
  float* state = job.state(job.uses[first_row].to, head);
  Strip<key_items> matrix{};
  const auto each_stored = [&](auto body) {
    matrix.each([&](float& item, int value, int key) {
      if (key < shape.key_size && first_value + value < shape.value_size)
        body(item, state[job.place_in_matrix(key, first_value + value)]);
    });
  };
  const int first_chunk = first_row / chunk_rows, count = divide_up(end - first_row, chunk_rows);
  const ChunkKeys* keys = chunks.keys + first_chunk * shape.key_heads + job.key_head_of(head);
  const ChunkMixing* mixing = chunks.mixing + first_chunk * shape.value_heads + head;
  const auto runs_of = [&](int chunk) {
    return std::array{ByteRun::of(keys[chunk * shape.key_heads]),
                      ByteRun::of(mixing[chunk * shape.value_heads])};
  };
  Ring ring(chunks.ring, dynamic_shared<uint8_t>(), count);
  ring.fill(0, chunks.ring.slots, runs_of);
  each_stored([](float& item, float stored) { item = stored; });
  __syncthreads();
#pragma unroll 1
  for (int row = first_row; row < end; row += chunk_rows) {
    float* values = job.out[row] + head * shape.value_size + first_value;
    const RowsView rows{values, end - row, shape.value_size - first_value, job.out.stride};
    const auto* slot = reinterpret_cast<const ChunkKeys*>(ring.take());
    if (rows.width > 0) {
      if (const int ahead = chunk_rows + lane_index(); ahead < rows.count) prefetch(rows[ahead]);
      scan_chunk(*slot, *reinterpret_cast<const ChunkMixing*>(slot + 1), rows, matrix);
    }
    ring.release(runs_of);
  }
  ring.close();
  each_stored([](float item, float& stored) { stored = item; });
}

__global__ __launch_bounds__(scan_threads) void scan_kernel(const __grid_constant__ ChunkJob job) {
  await_inputs();
  job.delta.each_own_sequence([&](int first_row, int end) {
    if (const int row = job.delta.first_chunked_row(first_row, end); row < end)
      scan_sequence(job, row, end);
  });
}

/// A block has one head of one chunk, and a warp a few of its rows.
__global__ __launch_bounds__(gate_warps* warp_size) void gate_kernel(
    const __grid_constant__ DeltaJob job) {
  await_inputs();
  const int size = job.shape.value_size, first = blockIdx.x * size;
  const int count = rows_in_chunk(job, blockIdx.y);
  for (int t = warp_index(); t < count; t += gate_warps) {
    const int row = blockIdx.y * chunk_rows + history + t;
    float* out = job.out[row] + first;
    constexpr int fours = DeltaShape::max_size / 4 / warp_size;
    float4 gates[fours];
#pragma unroll
    for (int i = 0; i < fours; ++i)
      gates[i] = load_four(job.z[row] + first, 4 * (i * warp_size + lane_index()), size);
    const NormedRow normed(WholeWarp(), job.norm, out, size);
#pragma unroll
    for (int i = 0; i < fours; ++i) {
      const int item = 4 * (i * warp_size + lane_index());
      if (item >= size) break;
      store_four(out, item, size,
                 item_by_item(gates[i], normed.four(job.norm, item),
                              [&](float z, float x) { return job.gate(z) * x; }));
    }
  }
}

}  // namespace

void scan_chunks(Context& context, const DeltaJob& delta) {
  const DeltaShape& shape = delta.shape;
  const int chunks = divide_up(delta.qkv.count - history, chunk_rows);
  const ChunkJob job{
      delta,
      context.scratch<ChunkKeys>(ScratchKind::Panel, chunks * shape.key_heads),
      context.scratch<ChunkMixing>(ScratchKind::Intermediate, chunks * shape.value_heads),
      {std::min(2, RingShape::useful_slots(context)), sizeof(ChunkKeys) + sizeof(ChunkMixing)}};
  launch(context, prepare_kernel, {dim3(shape.key_heads, chunks), prepare_threads}, job);

  const int head_blocks = divide_up(shape.value_size, scan_warps * warp_values);
  const int sequences_at_once =
      std::clamp(context.multiprocessors / (shape.value_heads * head_blocks), 1, chunks);
  launch(context, scan_kernel,
         {dim3(shape.value_heads, sequences_at_once, head_blocks), scan_threads,
          static_cast<size_t>(job.ring.bytes()),
          /*apart=*/shape.value_heads * head_blocks <= context.multiprocessors},
         job);
  launch(context, gate_kernel, {dim3(shape.value_heads, chunks), gate_warps * warp_size}, delta);
}

}  // namespace hearth::cuda
