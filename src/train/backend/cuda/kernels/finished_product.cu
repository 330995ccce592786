#include "train/backend/cuda/kernels/tiles.cuh"

// The products on either side of a squared ReLU, on Hopper. cuBLASLt cannot apply it, and a pass of
// its own over the widest activations would take as long as the product. A block stays for many
// tiles of 128 tokens by 256 columns, and takes their depth 64 at a time. Tensor cores bound it.

namespace hearth::train::gpu {
namespace {

struct FinishJob {
  CUtensorMap a, b;
  Matrix out, saved;
  int steps;   // of depth
  int across;  // tiles in a row
  int tiles;
};

constexpr int tile_columns = 256;
constexpr int stages = 4;
constexpr int a_bytes = block_rows / box_side * box_bytes;
constexpr int stage_bytes = a_bytes + tile_columns / box_side * box_bytes;

#ifdef HEARTH_HOPPER

template <bool BTransposed>
HEARTH_DEVICE void load_tile(const FinishJob& job, Rota<stages>& rota, int row, int column) {
  for (int k = 0; k < job.steps * box_side; k += box_side) {
    const Turn turn = rota.next();
    turn.claim(stage_bytes);
    const unsigned a = tile_memory() + turn.slot * stage_bytes, b = a + a_bytes;
    HEARTH_UNROLL for (int i = 0; i < block_rows / box_side; ++i)
        turn.copy_box(a + i * box_bytes, job.a, row + i * box_side, k);
    HEARTH_UNROLL for (int i = 0; i < tile_columns / box_side; ++i) {
      const int n = column + i * box_side;
      turn.copy_box(b + i * box_bytes, job.b, BTransposed ? k : n, BTransposed ? n : k);
    }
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
  const auto row_at = [&](int i) { return row + row_of_sum(i % 2 * 2); };
  const auto column_at = [&](int i) { return column + i / 2 * 32 + lane_index() % 4 * octet; };
  const auto exists = [&](int i) {
    return row_at(i) < job.out.rows && column_at(i) < job.out.columns;
  };
  const auto place = [&](const Matrix& x, int i) {
    return reinterpret_cast<uint4*>(row_of<Bf16>(x, row_at(i)) + column_at(i));
  };

  // These arrive, and their roots are taken, while the tensor cores work.
  [[maybe_unused]] unsigned slopes[4 * octets];
  if constexpr (Backward) {
    HEARTH_UNROLL for (int i = 0; i < octets; ++i) {
      const uint4 saved = exists(i) ? __ldcs(place(job.saved, i)) : uint4{};
      slopes[4 * i] = saved.x, slopes[4 * i + 1] = saved.y, slopes[4 * i + 2] = saved.z,
                 slopes[4 * i + 3] = saved.w;
    }
  }
  float sums[tile_columns / 2];
  Turn last{};
  for (int step = 0; step < job.steps; ++step) {
    const Turn turn = start_step<Backward>(rota, sums, step > 0);
    await_products<1>();
    if (step > 0) last.release();
    last = turn;
    // A quarter in each of the last four steps, or as many more as it takes in the first.
    HEARTH_UNROLL for (int quarter = 0; Backward && quarter < 4; ++quarter) {
      if (step != max(job.steps - 4 + quarter, 0)) continue;
      HEARTH_UNROLL for (int i = quarter * octets; i < (quarter + 1) * octets; ++i) {
        slopes[i] = twice_root(slopes[i]);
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
      const unsigned* slope = slopes + 4 * i;
      x = {times(x.x, slope[0]), times(x.y, slope[1]), times(x.z, slope[2]), times(x.w, slope[3])};
    }
    store_if(exists(i), place(job.out, i), x);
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
  const FinishJob job{box_map(op.a),
                      box_map(op.b),
                      op.out,
                      op.saved,
                      divide_up(op.depth(), box_side),
                      across,
                      across * divide_up(op.out.rows, block_rows)};
  launch(context,
         op.finish == Finish::ReluSquared ? finished_product_kernel<false>
                                          : finished_product_kernel<true>,
         {dim3(std::min(job.tiles, context.multiprocessors)), hopper_threads,
          stages * (stage_bytes + 16)},
         job);
}

}  // namespace hearth::train::gpu
