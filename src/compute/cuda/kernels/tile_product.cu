#include <algorithm>
#include <numeric>

#include "compute/cuda/kernels/operand.cuh"

// Products on tensor cores for experts and short prompts. A block multiplies 128 weight rows by up
// to 80 tokens, 256 columns a step. In a gated tile, half the warps have the gate.
//
// A warp copies the packed bytes of its 16 rows a step ahead. A thread unpacks one unit of two rows
// straight into row fragments, so weights are never stored as float16. That shuffles the columns,
// and it reads the activations in the same order. Unpacking bounds a tile of few tokens, and the
// traffic of shared memory a full one.

namespace hearth::cuda {
namespace {

constexpr int tile_warps = 8;
constexpr int tile_threads = tile_warps * warp_size;
constexpr int warp_rows = 16;
constexpr int tile_columns = tile_warps * warp_rows;
constexpr int most_tokens = 80;
constexpr int step_units = 4;
constexpr int depth = step_units * unit_size;
constexpr int pieces = depth / 8;  // of 16 bytes, in a token's step
constexpr int result_stride = tile_columns + 4;
static_assert(depth == Operand::width_step);
#if __CUDA_ARCH__ >= 800
constexpr int stages = 2;
#else
constexpr int stages = 1;
#endif

struct TileJob {
  Product product;
  Operand operand;
  int tile_rows;
  int token_tiles;
  int blocks;      // of weight rows
  int slot_bytes;  // of one row's step
};

/// The output rows of a block: consecutive tokens, or picks of one expert.
struct TileRows {
  const uint4* input[most_tokens];
  int output[most_tokens];
  float scales[most_tokens];
};

/// Where a piece lies among its token's. No two that a quarter of a warp reads share a bank.
HEARTH_DEVICE int swizzled(int token, int piece) {
  return token * pieces + (piece ^ piece / 8 * 2 ^ token % 2);
}

/// A thread's run of two rows as float16. Fragment i has items 4 i to 4 i + 3.
struct RunFragments {
  template <class FourOf>
  HEARTH_DEVICE explicit RunFragments(FourOf four_of) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint2 upper = pack_halves(four_of(0, i)), lower = pack_halves(four_of(1, i));
      fragments[i] = {{upper.x, lower.x, upper.y, lower.y}};
    }
  }

  RowFragment fragments[4];
};

/// A warp's rows of one matrix. Lanes lie eight rows by four units, as in a fragment.
class WarpWeights {
 public:
  HEARTH_DEVICE WarpWeights(const TileJob& job, const Matrix& source, int matrix, int first_row,
                            uint8_t* slots)
      : job_(job),
        source_(source),
        slot_(slots + (warp_index() * warp_rows + lane_index() / 4) * job.slot_bytes) {
    // Past the last row, that row again: its results are dropped.
    for (int half = 0; half < 2; ++half)
      rows_[half] =
          source.row(min(first_row + lane_index() / 4 + 8 * half, source.rows - 1), matrix);
  }

  /// Float weights would not fit in shared memory, and are only brought nearer.
  HEARTH_DEVICE void request(int step) const {
    const int offset = step * step_bytes(), count = min(step_bytes(), source_.row_bytes - offset);
#pragma unroll
    for (int half = 0; half < 2 && count > 0; ++half) {
      const uint8_t* first = rows_[half] + offset;
      if (source_.is_float()) {
        for (int i = 128 * unit(); i < count; i += 128 * step_units) prefetch(first + i);
        continue;
      }
      const int lead = reinterpret_cast<uintptr_t>(first) % 16;
#pragma unroll
      for (int i = 0; i < depth / BlockQ80::weights * sizeof(BlockQ80) + 16; i += 16 * step_units) {
        const int own = 16 * unit();
        start_copy_if(i < lead + count - own, slot(half) + own + i, first - lead + own + i);
      }
    }
  }

  /// Calls take(fragments, the first of two pieces of activations that they meet) for each run of
  /// this step, having asked for the next step.
  template <class Take>
  HEARTH_DEVICE void each_run(int step, Take take) const {
    if (source_.is_float()) {
      request(step + 1);
#pragma unroll 1
      for (int run = 0; run < unit_runs; ++run)
        take(float_fragments(step * depth + 8 * piece_of(run)), piece_of(run));
      return;
    }
    const int width = job_.product.in.width - step * depth;
    Unit units[2] = {};
    with_block(source_.type, [&]<class Block>() {
      if (Block::weights < depth && unit() * unit_size >= width) return;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int lead = reinterpret_cast<uintptr_t>(rows_[half] + step * step_bytes()) % 16;
        units[half] = unpack_unit<Block>(slot(half) + lead, unit(), width, *job_.product.grids);
      }
    });
    __syncwarp();
    request(step + 1);
#pragma unroll
    for (int run = 0; run < unit_runs; ++run)
      take(RunFragments([&](int half, int i) { return units[half].runs[run].four(i); }),
           piece_of(run));
  }

 private:
  HEARTH_DEVICE static int unit() { return lane_index() % step_units; }
  HEARTH_DEVICE int step_bytes() const { return step_units / 2 * source_.pair_bytes; }
  HEARTH_DEVICE uint8_t* slot(int half) const { return slot_ + 8 * half * job_.slot_bytes; }

  HEARTH_DEVICE int piece_of(int run) const { return 2 * run_number(source_.type, unit(), run); }

  HEARTH_DEVICE RunFragments float_fragments(int first) const {
    const int width = job_.product.in.width;
    if (source_.type == DType::F32 || width % 4 != 0) {
      return RunFragments([&](int half, int i) {
        return float_weights(source_.type, rows_[half], first + 4 * i, width);
      });
    }
    return RunFragments([&](int half, int i) {
      const auto* bits = reinterpret_cast<const uint2*>(rows_[half]) + first / 4 + i;
      return widen_four(source_.type, first + 4 * i < width ? __ldg(bits) : uint2{});
    });
  }

  const TileJob& job_;
  const Matrix& source_;
  uint8_t* slot_;
  const uint8_t* rows_[2];
};

/// A warp's sums: [weight row][token].
class TileSums {
 public:
  HEARTH_DEVICE void add(const RunFragments& run, int piece, const uint4* x, int count) {
    const int own = swizzled(lane_index() / 4, piece);
#pragma unroll
    for (int first = 0; first < most_tokens; first += token_step) {
      if (first >= count) break;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const uint4 b = x[first * pieces + (own ^ half)],
                    c = x[(first + 8) * pieces + (own ^ half)];
        multiply_add(sums_ + first / 8, run.fragments[2 * half], {{{b.x, b.y}}, {{c.x, c.y}}});
        multiply_add(sums_ + first / 8, run.fragments[2 * half + 1], {{{b.z, b.w}}, {{c.z, c.w}}});
      }
    }
  }

  /// To [token][column of the tile].
  HEARTH_DEVICE void store(float* results, int count) const {
    float* own = results + lane_index() % 4 * 2 * result_stride + warp_index() * warp_rows +
                 lane_index() / 4;
#pragma unroll
    for (int i = 0; i < most_tokens / 2; ++i) {
      if (i / 4 * 8 < count)
        own[(i / 4 * 8 + i % 2) * result_stride + i % 4 / 2 * 8] = sums_[i / 4].items[i % 4];
    }
  }

 private:
  SumFragment sums_[most_tokens / 8] = {};
};

/// Whether it is a product alone, or a SwiGLU of two, that is written to aligned rows.
HEARTH_DEVICE bool is_bare(const ProductOutput& output) {
  const bool is_aligned =
      (reinterpret_cast<uintptr_t>(output.out.data) / sizeof(float) | output.out.stride) % 4 == 0;
  return output.only_activates() && !output.accumulate && is_aligned &&
         output.activation == (output.is_gated() ? Activation::Silu : Activation::None);
}

/// By way of shared memory, so that a sum meets its gate and rows are written whole.
HEARTH_DEVICE void write_tile(const ProductOutput& output, const TileSums& sums,
                              const TileRows& rows, int count, int first_column, int expert) {
  auto* results = dynamic_shared<float>();
  __syncthreads();
  sums.store(results, count);
  __syncthreads();
  const int columns = output.is_gated() ? tile_columns / 2 : tile_columns;
  const int column = 4 * threadIdx.x % columns;
  const auto each_own = [&](auto write) {
    for (int i = 4 * threadIdx.x / columns; i < count; i += 4 * tile_threads / columns) {
      const auto four = [&](int first) {
        return rows.scales[i] * reinterpret_cast<const float4&>(results[i * result_stride + first]);
      };
      write(rows.output[i], four(column), four(column + tile_columns - columns));
    }
  };
  // What nearly all experts need is worth a way of its own, with nothing to ask for each item.
  if (!is_bare(output) || first_column + columns > output.weight.rows) {
    return each_own([&](int row, float4 y, float4 gates) {
      output.write_four(row, first_column + column, expert, y, gates);
    });
  }
  float* const out = output.out.data + first_column + column;
  const int64_t stride = output.out.stride;
  if (!output.is_gated())
    return each_own([&](int row, float4 y, float4) { store_four(out + row * stride, y); });
  each_own([&](int row, float4 y, float4 gates) {
    store_four(out + row * stride, item_by_item(gates, y, [](float gate, float partner) {
                 return gated(Activation::Silu, gate, partner);
               }));
  });
}

__global__ __launch_bounds__(tile_threads,
                             2) void tile_kernel(const __grid_constant__ TileJob job) {
  __shared__ TileRows rows;
  await_inputs();
  const Product& product = job.product;
  const Picks& picks = product.picks;
  // Blocks that share weights run side by side, and so find them in the second-level cache. An
  // expert has so few that those which share tokens can too.
  const int block = product.has_picks() ? blockIdx.x % job.blocks : blockIdx.x / job.token_tiles;
  const int index = product.has_picks() ? blockIdx.x / job.blocks : blockIdx.x % job.token_tiles;
  const PickTile tile = product.has_picks()
                            ? picks.tiles[index]
                            : PickTile{index * job.tile_rows,
                                       min(job.tile_rows, product.rows() - index * job.tile_rows)};
  if (tile.count == 0) return;
  if (threadIdx.x < tile.count) {
    const int row =
        product.has_picks() ? picks.sorted[tile.first + threadIdx.x] : tile.first + threadIdx.x;
    rows.output[threadIdx.x] = row;
    const int64_t input = product.input_row(row);
    rows.input[threadIdx.x] =
        static_cast<const uint4*>(job.operand.items) + input * (job.operand.padded_width / 8);
    rows.scales[threadIdx.x] = job.operand.row_scales[input];
  }

  const ProductOutput& output = product.output_of(block);
  const int columns = output.is_gated() ? tile_columns / 2 : tile_columns;
  const int first_column = (block - output.first_block) * columns, own = warp_index() * warp_rows;
  const auto stage = [&](int step) {
    return dynamic_shared<uint4>() + step % stages * job.tile_rows * pieces;
  };
  WarpWeights weights(job, own < columns ? output.weight : output.gate,
                      picks.matrix_of(tile.expert), first_column + own % columns,
                      reinterpret_cast<uint8_t*>(stage(0) + stages * job.tile_rows * pieces));
  const auto request_tokens = [&](int step) {
    uint4* to = stage(step) + swizzled(warp_index(), lane_index());
    const unsigned piece = step * pieces + lane_index();
#pragma unroll
    for (int i = 0; i < most_tokens; i += tile_warps)
      start_copy_if(warp_index() < tile.count - i, to + i * pieces,
                    rows.input[warp_index() + i] + piece);
  };

  weights.request(0);
  __syncthreads();
  if (stages > 1) request_tokens(0);
  TileSums sums;
  const int steps = job.operand.padded_width / depth;
  for (int step = 0; step < steps; ++step) {
    end_copy_group();
    await_copies<0>();
    __syncthreads();
    if (step + stages <= steps) request_tokens(step + stages - 1);
    if (stages == 1) __syncthreads();
    weights.each_run(step, [&](const RunFragments& run, int piece) {
      sums.add(run, piece, stage(step), tile.count);
    });
  }
  write_tile(output, sums, rows, tile.count, first_column, tile.expert);
}

/// With room for the way to the first aligned address.
int slot_bytes_for(const Matrix& matrix) {
  if (matrix.is_float()) return 0;
  const int bytes = step_units / 2 * matrix.pair_bytes;
  return round_up(bytes + 16 - std::gcd(bytes | matrix.row_bytes, 16), 16);
}

int slot_bytes_for(std::span<const ProductOutput> outputs) {
  int bytes = 0;
  for (const ProductOutput& output : outputs)
    bytes = std::max({bytes, slot_bytes_for(output.weight), slot_bytes_for(output.gate)});
  return bytes;
}

size_t tile_bytes(const Context& context, int tokens, int slot_bytes) {
  constexpr int overread = 16;
  const int stage_count = context.copies_asynchronously() ? 2 : 1;
  return std::max(
      sizeof(uint4) * stage_count * tokens * pieces + tile_columns * slot_bytes + overread,
      sizeof(float) * tokens * result_stride);
}

}  // namespace

int most_tile_rows(const Context& context, std::span<const ProductOutput> outputs) {
  const size_t room = context.shared_bytes / (context.holds_two_blocks() ? 2 : 1);
  int tokens = most_tokens;
  while (tile_bytes(context, tokens, slot_bytes_for(outputs)) + sizeof(TileRows) > room)
    tokens -= token_step;
  return tokens;
}

void tile_product(Context& context, Product product, const Operand& operand) {
  const std::span<const ProductOutput> outputs(product.outputs, product.output_count);
  const int blocks = product.assign_blocks([](const ProductOutput& output) {
    return output.is_gated() ? tile_columns / 2 : tile_columns;
  });
  int tile_rows = product.picks.tile_rows, token_tiles = product.picks.tile_count;
  if (!product.has_picks()) {
    // A taller tile unpacks the weights less often, but must leave every multiprocessor some work.
    const int spread = divide_up(product.rows(), std::max(1, context.multiprocessors / blocks));
    tile_rows = even_tile_rows(
        product.rows(), std::min(most_tile_rows(context, outputs), round_up(spread, token_step)));
    token_tiles = divide_up(product.rows(), tile_rows);
  }
  const int slot_bytes = slot_bytes_for(outputs);
  launch(context, tile_kernel,
         {dim3(token_tiles * blocks), tile_threads, tile_bytes(context, tile_rows, slot_bytes)},
         {product, operand, tile_rows, token_tiles, blocks, slot_bytes});
}

}  // namespace hearth::cuda
