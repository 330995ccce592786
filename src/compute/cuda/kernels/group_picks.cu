#include <algorithm>

#include "compute/cuda/kernels/operand.cuh"

// Sorts a prompt's picks by expert, in one block, whose atomics bound it. The order that they
// happen to give changes no result.

namespace hearth::cuda {
namespace {

constexpr int group_threads = 1024;
constexpr int most_shared_cursors = 4096;

struct GroupJob {
  Picks picks;
  int count;
  int experts;
  int32_t* sorted;
  PickTile* tiles;
  int* cursors;  // for each expert, if shared memory cannot hold them
};

__global__ __launch_bounds__(group_threads) void group_kernel(const GroupJob job) {
  __shared__ int used_slots, used_tiles, shared_cursors[most_shared_cursors];
  await_inputs();
  int* cursors = job.experts <= most_shared_cursors ? shared_cursors : job.cursors;
  const auto each = [](int count, auto body) {
    for (int i = threadIdx.x; i < count; i += group_threads) body(i);
    __syncthreads();
  };
  const auto each_present_pick = [&](auto body) {
    constexpr int batch = 8;
    for (int first = threadIdx.x; first < job.count; first += batch * group_threads) {
      int experts[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        const int pick = first + i * group_threads;
        experts[i] = pick < job.count ? job.picks.experts[pick] : -1;
        if (experts[i] >= 0 && job.picks.matrix_of(experts[i]) < 0) experts[i] = -1;
      }
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        if (experts[i] >= 0) body(first + i * group_threads, cursors + experts[i]);
      }
    }
    __syncthreads();
  };

  if (threadIdx.x == 0) used_slots = used_tiles = 0;
  each(job.picks.tile_count, [&](int i) { job.tiles[i] = {}; });
  each(job.experts, [&](int expert) { cursors[expert] = 0; });
  each_present_pick([](int, int* cursor) { atomicAdd(cursor, 1); });
  each(job.experts, [&](int expert) {
    const int rows = atomicAdd(cursors + expert, 0), first = atomicAdd(&used_slots, rows);
    const int size = even_tile_rows(rows, job.picks.tile_rows);
    PickTile* tile = job.tiles + atomicAdd(&used_tiles, divide_up(rows, size));
    for (int done = 0; done < rows; done += size) *tile++ = {first + done, min(size, rows - done)};
    cursors[expert] = first;
  });
  each_present_pick([&](int pick, int* cursor) { job.sorted[atomicAdd(cursor, 1)] = pick; });
  each(used_tiles,
       [&](int i) { job.tiles[i].expert = job.picks.experts[job.sorted[job.tiles[i].first]]; });
}

}  // namespace

void group_picks(Context& context, Picks& picks, int count, int experts, int tile_rows) {
  picks.tile_rows = tile_rows;
  picks.tile_count = count / tile_rows + std::min(count, experts);
  auto* tiles = context.scratch<PickTile>(ScratchKind::Groups,
                                          picks.tile_count + divide_up(count + experts, 3));
  auto* sorted = reinterpret_cast<int32_t*>(tiles + picks.tile_count);
  launch(context, group_kernel, {dim3(1), group_threads},
         {picks, count, experts, sorted, tiles, sorted + count});
  picks.tiles = tiles;
  picks.sorted = sorted;
}

}  // namespace hearth::cuda
