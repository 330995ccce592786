#include "train/backend/cuda/kernels/tiles.cuh"

// The products on either side of a squared ReLU, on Hopper. cuBLASLt cannot apply it, and a pass of
// its own over the widest activations would take as long as the product. A block stays for many
// tiles of 128 tokens by 256 columns, and takes their depth 64 at a time. Tensor cores bound it.

namespace hearth::train::gpu {
namespace {

struct FinishJob {
  CUtensorMap a, b, saved;
  Matrix out;
  int steps;   // of depth
  int across;  // tiles in a row
  int tiles;
};

constexpr int tile_columns = 256;
constexpr int stages = 4;
constexpr int a_bytes = block_rows / box_side * box_bytes;
constexpr int factor_bytes = a_bytes + tile_columns / box_side * box_bytes;
/// On the way back, each of a tile's first steps also brings a box of the saved activations. Loads
/// by the threads themselves would overflow what is left of the first-level cache, and stall them.
constexpr int saved_boxes = block_rows / box_side * tile_columns / box_side;
constexpr int stage_bytes = factor_bytes + box_bytes;

#ifdef HEARTH_HOPPER

template <bool Backward>
HEARTH_DEVICE void load_tile(const FinishJob& job, Rota<stages>& rota, int row, int column) {
  for (int step = 0; step < job.steps; ++step) {
    const int k = step * box_side;
    const bool brings_saved = Backward && step < saved_boxes;
    const Turn turn = rota.next();
    turn.claim(brings_saved ? stage_bytes : factor_bytes);
    const unsigned a = tile_memory() + turn.slot * stage_bytes, b = a + a_bytes;
    HEARTH_UNROLL for (int i = 0; i < block_rows / box_side; ++i)
        turn.copy_box(a + i * box_bytes, job.a, row + i * box_side, k);
    HEARTH_UNROLL for (int i = 0; i < tile_columns / box_side; ++i) {
      const int n = column + i * box_side;
      turn.copy_box(b + i * box_bytes, job.b, Backward ? k : n, Backward ? n : k);
    }
    if (brings_saved)
      turn.copy_box(a + factor_bytes, job.saved, row + step % 2 * box_side,
                    column + step / 2 * box_side);
  }
}

template <bool BTransposed>
HEARTH_DEVICE Turn start_step(Rota<stages>& rota, float (&sums)[tile_columns / 2], bool adds) {
  const Turn turn = rota.next();
  const unsigned stage = tile_memory() + turn.slot * stage_bytes;
  const uint64_t a = descriptor(stage + group_first_row() * 128, 16);
  const uint64_t b = descriptor(stage + a_bytes, box_bytes);
  turn.await();
  begin_products();
  HEARTH_UNROLL for (int k = 0; k < box_side; k += 16) start_product<BTransposed>(
      sums, advanced(a, 2 * k), advanced(b, (BTransposed ? 128 : 2) * k), adds || k > 0);
  end_products();
  return turn;
}

HEARTH_DEVICE unsigned twice_root(unsigned pair) {
  float2 x = unpack_pair(pair);
  asm volatile("sqrt.approx.ftz.f32 %0, %0; sqrt.approx.ftz.f32 %1, %1;" : "+f"(x.x), "+f"(x.y));
  return pack_pair(2 * x.x, 2 * x.y);
}

HEARTH_DEVICE unsigned times(unsigned a, unsigned b) {
  asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

template <bool Backward>
HEARTH_DEVICE void compute_tile(const FinishJob& job, Rota<stages>& rota, int row, int column) {
  constexpr int octets = 2 * tile_columns / 32;  // a thread's: by turns in each of its two rows
  const auto row_at = [](int i) { return row_of_sum(i % 2 * 2); };
  const auto column_at = [](int i) { return i / 2 * 32 + lane_index() % 4 * octet; };
  [[maybe_unused]] uint4 slopes[octets];
  float sums[tile_columns / 2];
  Turn last{};
  for (int step = 0; step < job.steps; ++step) {
    const Turn turn = start_step<Backward>(rota, sums, step > 0);
    await_products<1>();
    if (step > 0) last.release();
    last = turn;
    // The roots are taken while the tensor cores work.
    const Tile<box_side, box_side> saved{tile_memory() + turn.slot * stage_bytes + factor_bytes};
    HEARTH_UNROLL for (int quarter = 0; Backward && quarter < 4; ++quarter) {
      if (step != 2 * quarter + group_first_row() / box_side) continue;
      HEARTH_UNROLL for (int i = 0; i < 4; ++i) {
        const auto x = saved.read<uint4>(row_at(i) % box_side, column_at(i));
        slopes[4 * quarter + i] = {twice_root(x.x), twice_root(x.y), twice_root(x.z),
                                   twice_root(x.w)};
      }
    }
  }
  await_products<0>(sums);
  last.release();

  const auto finish = [](float x) {
    if (!Backward) asm("max.NaN.f32 %0, %0, 0f00000000; mul.f32 %0, %0, %0;" : "+f"(x));
    return x;
  };
  HEARTH_UNROLL for (int i = 0; i < octets; ++i) {
    unsigned pairs[8];
    const float* own = sums + i / 2 * 16;
    HEARTH_UNROLL for (int j = i % 2; j < 8; j += 2) pairs[j] =
        pack_pair(finish(own[2 * j]), finish(own[2 * j + 1]));
    uint4 x = gather_octet(pairs, i % 2);
    if constexpr (Backward) {
      const uint4 slope = slopes[i];
      x = {times(x.x, slope.x), times(x.y, slope.y), times(x.z, slope.z), times(x.w, slope.w)};
    }
    const int r = row + row_at(i), c = column + column_at(i);
    store_if(r < job.out.rows && c < job.out.columns, row_of<Bf16>(job.out, r) + c, x);
  }
}

#endif

/// The backward product takes its weights transposed.
template <bool Backward>
__global__ void __launch_bounds__(hopper_threads, 1)
    finished_product_kernel(__grid_constant__ const FinishJob job) {
#ifdef HEARTH_HOPPER
  Rota<stages> rota(tile_memory() + stages * stage_bytes);
  const auto for_tiles = [&](auto body) {
    for (int tile = blockIdx.x; tile < job.tiles; tile += gridDim.x)
      body(tile / job.across * block_rows, tile % job.across * tile_columns);
  };
  divide_roles(
      [&] { for_tiles([&](int row, int column) { load_tile<Backward>(job, rota, row, column); }); },
      [&] {
        for_tiles([&](int row, int column) { compute_tile<Backward>(job, rota, row, column); });
      });
#endif
}

}  // namespace

void multiply_and_finish(Context& context, const Product& op) {
  const int across = divide_up(op.out.columns, tile_columns);
  const bool is_backward = op.finish == Finish::ReluSquaredBackward;
  const FinishJob job{
      .a = box_map(op.a),
      .b = box_map(op.b),
      .saved = is_backward ? box_map(op.saved) : CUtensorMap(),
      .out = op.out,
      .steps = std::max(divide_up(op.depth(), box_side),
                        is_backward ? saved_boxes : 1),  // past the end, zeros arrive
      .across = across,
      .tiles = across * divide_up(op.out.rows, block_rows)};
  launch(context, is_backward ? finished_product_kernel<true> : finished_product_kernel<false>,
         {dim3(std::min(job.tiles, context.multiprocessors)), hopper_threads,
          stages * (stage_bytes + 16)},
         job);
}

}  // namespace hearth::train::gpu
