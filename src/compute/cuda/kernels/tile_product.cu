#include "compute/cuda/kernels/mma.cuh"
#include "compute/cuda/kernels/products.cuh"

// Products for prompts. A block multiplies a tile of tokens by a tile of weight rows, 128 columns
// at a time: each thread unpacks one unit into shared memory, and all then multiply. A gated tile
// is half weight and half gate. The traffic of shared memory bounds it.
//
// At fast precision both sides are float16, on tensor cores. Each row of activations is first
// scaled by a power of two, since some models' exceed float16's range.

namespace hearth::cuda {
namespace {

constexpr int tile_threads = 256;
constexpr int depth = 2 * unit_size;

struct TileJob {
  Product product;
  void* operand;  // the normed input, [row][padded_width]
  float* row_scales;
  int padded_width;
};

HEARTH_DEVICE void store_four(float* to, float4 x) {
  *reinterpret_cast<float4*>(to) = x;
}

HEARTH_DEVICE void store_four(__half* to, float4 x) {
  *reinterpret_cast<uint2*>(to) = {pack_halves(x.x, x.y), pack_halves(x.z, x.w)};
}

template <class Item>
__global__ __launch_bounds__(tile_threads) void prepare_operand(
    const __grid_constant__ TileJob job) {
  await_inputs();
  const NormView& norm = job.product.norm;
  const NormedRow row(WholeBlock(), norm, job.product.in[blockIdx.x], job.product.in.width);
  int exponent = 0;
  if constexpr (std::is_same_v<Item, __half>) {
    int top = 0;
    for (int first = 4 * threadIdx.x; first < job.padded_width; first += 4 * tile_threads)
      top = max(top, magnitude_bits(row.four(norm, first)));
    exponent =
        max((reduce_block(top, Largest()) >> 23) - 127 - 13, -100);  // the largest goes to 2^13
  }
  const float gain = ldexpf(1, -exponent);
  Item* out = static_cast<Item*>(job.operand) + static_cast<int64_t>(blockIdx.x) * job.padded_width;
  for (int first = 4 * threadIdx.x; first < job.padded_width; first += 4 * tile_threads) {
    const float4 x = row.four(norm, first);
    store_four(out + first, {x.x * gain, x.y * gain, x.z * gain, x.w * gain});
  }
  if (threadIdx.x == 0) job.row_scales[blockIdx.x] = ldexpf(1, exponent);
}

/// Warps lie two by four, so each has half the tokens and 32 weight rows.
template <int Tokens>
class TensorSums {
 public:
  using Item = __half;
  static constexpr int tokens = Tokens;
  static constexpr int columns = 128;
  static constexpr int stride = depth + row_padding;

  HEARTH_DEVICE void add(const Item* x, const Item* weights, int count) {
    if (first_token() >= count) return;
#pragma unroll 2
    for (int k = 0; k < depth; k += 16) {
      ColumnFragment b[across];
#pragma unroll
      for (int n = 0; n < across; ++n)
        b[n] = load_columns(weights + (first_column() + 8 * n) * stride + k, stride);
#pragma unroll
      for (int m = 0; m < down; ++m) {
        const RowFragment a = load_rows(x + (first_token() + 16 * m) * stride + k, stride);
#pragma unroll
        for (int n = 0; n < across; ++n) multiply_add(sums_[m][n], a, b[n]);
      }
    }
  }

  HEARTH_DEVICE void store(float* out, int out_stride) const {
#pragma unroll
    for (int m = 0; m < down; ++m) {
#pragma unroll
      for (int n = 0; n < across; ++n)
        store_sums(sums_[m][n],
                   out + (first_token() + 16 * m) * out_stride + first_column() + 8 * n,
                   out_stride);
    }
  }

 private:
  static constexpr int down = Tokens / 2 / 16;
  static constexpr int across = columns / 4 / 8;

  HEARTH_DEVICE static int first_token() { return warp_index() / 4 * 16 * down; }
  HEARTH_DEVICE static int first_column() { return warp_index() % 4 * 8 * across; }

  SumFragment sums_[down][across] = {};
};

/// A warp has four tokens, and a lane two weight rows.
class FloatSums {
 public:
  using Item = float;
  static constexpr int tokens = 32;
  static constexpr int columns = 64;
  static constexpr int stride = depth + 4;

  HEARTH_DEVICE void add(const Item* x, const Item* weights, int count) {
    if (down * warp_index() >= count) return;
    const auto four = [](const Item* rows, int row, int k) {
      return *reinterpret_cast<const float4*>(rows + row * stride + k);
    };
#pragma unroll 4
    for (int k = 0; k < depth; k += 4) {
#pragma unroll
      for (int n = 0; n < across; ++n) {
        const float4 w = four(weights, n * warp_size + lane_index(), k);
#pragma unroll
        for (int m = 0; m < down; ++m) {
          const float4 a = four(x, down * warp_index() + m, k);
          sums_[m][n] += fmaf(w.x, a.x, fmaf(w.y, a.y, fmaf(w.z, a.z, w.w * a.w)));
        }
      }
    }
  }

  HEARTH_DEVICE void store(float* out, int out_stride) const {
#pragma unroll
    for (int m = 0; m < down; ++m) {
#pragma unroll
      for (int n = 0; n < across; ++n)
        out[(down * warp_index() + m) * out_stride + n * warp_size + lane_index()] = sums_[m][n];
    }
  }

 private:
  static constexpr int down = 4;
  static constexpr int across = columns / warp_size;

  float sums_[down][across] = {};
};

template <class Sums>
constexpr size_t tile_bytes =
    sizeof(typename Sums::Item) * (Sums::tokens + Sums::columns) * Sums::stride;

/// The output rows of a block: consecutive tokens, or picks of one expert.
struct TokenTile {
  HEARTH_DEVICE TokenTile(const Product& product, int index, int size)
      : sorted(product.picks.sorted) {
    range = sorted != nullptr ? product.picks.tiles[index]
                              : PickTile{index * size, min(size, product.rows() - index * size)};
  }

  HEARTH_DEVICE int row(int i) const {
    return sorted != nullptr ? sorted[range.first + i] : range.first + i;
  }

  const int32_t* sorted;
  PickTile range;
};

template <class Sums>
__global__ __launch_bounds__(tile_threads,
                             2) void tile_kernel(const __grid_constant__ TileJob job) {
  using Item = typename Sums::Item;
  __shared__ int input_rows[Sums::tokens];
  await_inputs();
  const Product& product = job.product;
  // Blocks that share weights run side by side, and so find them in the second-level cache.
  const int token_tiles =
      product.has_picks() ? product.picks.tile_count : divide_up(product.rows(), Sums::tokens);
  const int block = blockIdx.x / token_tiles;
  const TokenTile tile(product, blockIdx.x % token_tiles, Sums::tokens);
  const int count = tile.range.count;
  if (count == 0) return;
  if (threadIdx.x < count) input_rows[threadIdx.x] = product.input_row(tile.row(threadIdx.x));

  const ProductOutput& output = product.output_of(block);
  const int expert = product.picks.expert_of(tile.row(0));
  const int columns = output.is_gated() ? Sums::columns / 2 : Sums::columns;
  const int first_column = (block - output.first_block) * columns;
  // Past the last row, that row again: its results are dropped.
  const int own = threadIdx.x % Sums::columns, own_unit = threadIdx.x / Sums::columns;
  const Matrix& source = own < columns ? output.weight : output.gate;
  const uint8_t* row = source.row(min(first_column + own % columns, source.rows - 1),
                                  product.picks.matrix_of(expert));

  Item* weights = dynamic_shared<Item>();
  Item* x = weights + Sums::columns * Sums::stride;
  Sums sums;
  for (int start = 0; start < job.padded_width; start += depth) {
    __syncthreads();
    constexpr int piece = 16 / sizeof(Item), pieces = depth / piece;
    for (int i = threadIdx.x; i < count * pieces; i += tile_threads) {
      const int64_t input = input_rows[i / pieces];
      start_copy(x + i / pieces * Sums::stride + i % pieces * piece,
                 static_cast<const Item*>(job.operand) + input * job.padded_width + start +
                     i % pieces * piece);
    }
    end_copy_group();
    if (own_unit < 2) {
      const int unit = start / unit_size + own_unit;
      prefetch(row + min((unit + 4) * (source.chunk_bytes / warp_size), source.row_bytes - 1));
      decode_unit(source.type, row, unit, product.in.width, *product.grids,
                  [&](int first, float4 w) {
                    store_four(weights + own * Sums::stride + first - start, w);
                  });
    }
    await_copies<0>();
    __syncthreads();
    sums.add(x, weights, count);
  }

  // By way of shared memory, so that a sum meets its gate and rows are written whole.
  constexpr int stride = Sums::columns + 8;
  static_assert(sizeof(float) * Sums::tokens * stride <= tile_bytes<Sums>);
  auto* results = dynamic_shared<float>();
  __syncthreads();
  sums.store(results, stride);
  __syncthreads();
  const int column = threadIdx.x % columns;
  if (first_column + column >= output.weight.rows) return;
  for (int i = threadIdx.x / columns; i < count; i += tile_threads / columns) {
    const float scale = job.row_scales[input_rows[i]];
    const float* sum = results + i * stride + column;
    output.write(tile.row(i), first_column + column, expert, scale * sum[0],
                 output.is_gated() ? scale * sum[columns] : 0);
  }
}

template <class Sums>
int column_blocks(Product& product) {
  return product.assign_blocks([](const ProductOutput& output) {
    return output.is_gated() ? Sums::columns / 2 : Sums::columns;
  });
}

template <class Sums>
void multiply_by_tiles(Context& context, Product& product) {
  using Item = typename Sums::Item;
  const int blocks = column_blocks<Sums>(product);
  const int padded_width = round_up(product.in.width, depth);
  const size_t operand_bytes = sizeof(Item) * product.in.count * padded_width;
  std::byte* memory =
      context.scratch_bytes(ScratchKind::Operand, operand_bytes + sizeof(float) * product.in.count);
  const TileJob job{product, memory, reinterpret_cast<float*>(memory + operand_bytes),
                    padded_width};
  const int token_tiles =
      product.has_picks() ? product.picks.tile_count : divide_up(product.rows(), Sums::tokens);
  launch(context, prepare_operand<Item>, {dim3(product.in.count), tile_threads}, job);
  launch(context, tile_kernel<Sums>, {dim3(token_tiles * blocks), tile_threads, tile_bytes<Sums>},
         job);
}

struct GroupJob {
  Picks picks;
  int count;
  int matrices;
  int32_t* sorted;
  PickTile* tiles;
  int* cursors;  // for each matrix
};

/// One block. The order that the atomics happen to give changes no result.
__global__ void group_kernel(const GroupJob job) {
  __shared__ int used_slots, used_tiles;
  await_inputs();
  const auto each = [](int count, auto body) {
    for (int i = threadIdx.x; i < count; i += blockDim.x) body(i);
    __syncthreads();
  };
  const auto matrix_of = [&](int pick) { return job.picks.matrix_of(job.picks.experts[pick]); };
  if (threadIdx.x == 0) used_slots = used_tiles = 0;
  each(job.picks.tile_count, [&](int i) { job.tiles[i] = {}; });
  each(job.matrices, [&](int matrix) { job.cursors[matrix] = 0; });
  each(job.count, [&](int pick) {
    if (matrix_of(pick) >= 0) atomicAdd(job.cursors + matrix_of(pick), 1);
  });
  each(job.matrices, [&](int matrix) {
    const int rows = atomicAdd(job.cursors + matrix, 0), size = job.picks.tile_rows;
    const int first = atomicAdd(&used_slots, rows);
    PickTile* tile = job.tiles + atomicAdd(&used_tiles, divide_up(rows, size));
    for (int done = 0; done < rows; done += size) *tile++ = {first + done, min(size, rows - done)};
    job.cursors[matrix] = first;
  });
  each(job.count, [&](int pick) {
    if (matrix_of(pick) >= 0) job.sorted[atomicAdd(job.cursors + matrix_of(pick), 1)] = pick;
  });
}

/// The tallest tile that fits, and that `rows` would fill at least half.
int tile_rows_for(const Context& context, int rows) {
  if (rows > 64 && tile_bytes<TensorSums<128>> <= context.shared_bytes) return 128;
  return rows > 32 ? 64 : 32;
}

}  // namespace

void group_picks(Context& context, Picks& picks, int count, int matrices) {
  // Groups are uneven, so a tile has room for half as much again as the mean.
  picks.tile_rows = context.precision == Precision::Fast
                        ? tile_rows_for(context, count / matrices * 3 / 2)
                        : FloatSums::tokens;
  picks.tile_count = count / picks.tile_rows + std::min(count, matrices);
  auto* tiles = context.scratch<PickTile>(ScratchKind::Groups,
                                          picks.tile_count + divide_up(count + matrices, 2));
  auto* sorted = reinterpret_cast<int32_t*>(tiles + picks.tile_count);
  launch(context, group_kernel, {dim3(1), 1024},
         {picks, count, matrices, sorted, tiles, sorted + count});
  picks.tiles = tiles;
  picks.sorted = sorted;
}

void tile_product(Context& context, Product product, Precision precision) {
  if (precision == Precision::Full) return multiply_by_tiles<FloatSums>(context, product);
  int rows = product.picks.tile_rows;
  if (!product.has_picks()) {
    // A taller tile unpacks the weights less often, but must leave every multiprocessor some work.
    const int blocks = column_blocks<TensorSums<32>>(product);
    rows = tile_rows_for(context, product.rows());
    while (rows > 32 && divide_up(product.rows(), rows) * blocks < context.multiprocessors * 3 / 4)
      rows /= 2;
  }
  if (rows == 128) return multiply_by_tiles<TensorSums<128>>(context, product);
  if (rows == 64) return multiply_by_tiles<TensorSums<64>>(context, product);
  multiply_by_tiles<TensorSums<32>>(context, product);
}

}  // namespace hearth::cuda
