#include "compute/cuda/kernels/common.cuh"

// Every block lists the absent experts for itself, and then all copy each matrix together, with
// four loads of 16 bytes in flight for a thread. The bus bounds it, and a few blocks fill that.

namespace hearth::cuda {
namespace {

constexpr int fetch_blocks = 24;
constexpr int fetch_threads = 512;
constexpr int most_picks = max_decoding_rows * max_experts_used;

struct FetchJob {
  struct Stack {
    const uint4* from;
    int64_t stride;
    uint4* to;
    int64_t size;  // of a matrix. Both count 16 bytes as one
  };

  const int32_t* picks;
  int count;
  const int32_t* table;
  const int32_t* quotas;
  const int32_t* victims;
  int victim_count;
  Stack stacks[Fetch::parts];
  int32_t* completed;
  int32_t* left;
};

/// The three matrices count as one run, so that no load waits for another matrix's.
HEARTH_DEVICE void copy_expert(const FetchJob& job, int expert, int matrix) {
  constexpr int batch = 4, step = fetch_blocks * fetch_threads;
  const int64_t second = job.stacks[0].size, third = second + job.stacks[1].size;
  const int64_t end = third + job.stacks[2].size;
  for (int64_t first = blockIdx.x * fetch_threads + threadIdx.x; first < end;
       first += batch * step) {
    uint4 items[batch];
    uint4* targets[batch] = {};
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const int64_t at = first + i * step;
      if (at >= end) continue;
      const FetchJob::Stack& stack = job.stacks[(at >= second) + (at >= third)];
      const int64_t own = at - (at >= third ? third : at >= second ? second : 0);
      items[i] = __ldcs(stack.from + expert * stack.stride + own);
      targets[i] = stack.to + matrix * stack.size + own;
    }
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      if (targets[i] != nullptr) *targets[i] = items[i];
    }
  }
}

__global__ __launch_bounds__(fetch_threads) void fetch_kernel(
    const __grid_constant__ FetchJob job) {
  __shared__ int16_t picks[most_picks];
  __shared__ bool is_miss[most_picks];       // and the first pick of its expert
  __shared__ int32_t places[fetch_threads];  // a victim's matrix, or -1
  static_assert(2 * max_experts_used <= fetch_threads);
  const auto each_pick = [&](auto body) {
    for (int pick = threadIdx.x; pick < job.count; pick += fetch_threads) body(pick);
    __syncthreads();
  };
  await_inputs();
  const auto is_among_first = [&](int count, int expert) {
    bool found = false;
    for (int pick = 0; pick < count; ++pick) found |= picks[pick] == expert;
    return found;
  };
  // The last threads take the victims, so that their loads do not follow those of the picks.
  const int own_victim = fetch_threads - 1 - threadIdx.x;
  const int victim = own_victim < job.victim_count ? job.victims[own_victim] : -1;
  const int place = victim >= 0 ? job.table[victim] : -1;
  each_pick([&](int pick) {
    const int expert = job.picks[pick], matrix = job.table[expert];
    picks[pick] = static_cast<int16_t>(expert);
    is_miss[pick] = matrix < 0;
    if (blockIdx.x == 0 && matrix >= 0) job.completed[expert] = matrix;
  });
  places[own_victim] = place >= 0 && !is_among_first(job.count, victim) ? place : -1;
  each_pick([&](int pick) { is_miss[pick] = is_miss[pick] && !is_among_first(pick, picks[pick]); });

  int misses = 0;
  for (int pick = 0; pick < job.count; ++pick) misses += is_miss[pick] ? 1 : 0;
  const int quota = misses > 0 ? job.quotas[misses] : 0;
  const bool reports = blockIdx.x == 0 && threadIdx.x == 0;
  if (reports) *job.left = misses - quota;
  for (int pick = 0, rank = 0, next = 0; rank < misses; ++pick) {
    if (!is_miss[pick]) continue;
    while (next < job.victim_count && places[next] < 0) ++next;
    const int matrix = next < job.victim_count ? places[next++] : rank;
    if (reports) job.completed[picks[pick]] = rank < quota ? matrix : -1;
    if (rank++ < quota) copy_expert(job, picks[pick], matrix);
  }
}

}  // namespace

void run(Context& context, const Fetch& op) {
  static_assert(Fetch::alignment == sizeof(uint4));
  FetchJob job{.picks = address(op.picks),
               .count = op.count,
               .table = address(op.table),
               .quotas = address(op.quotas),
               .victims = address(op.victims),
               .victim_count = op.victim_count,
               .completed = address(op.completed),
               .left = address(op.left)};
  for (int part = 0; part < Fetch::parts; ++part) {
    const Fetch::Stack& stack = op.stacks[part];
    job.stacks[part] = {reinterpret_cast<const uint4*>(address(stack.from)),
                        static_cast<int64_t>(stack.stride / sizeof(uint4)),
                        reinterpret_cast<uint4*>(address(stack.to)),
                        static_cast<int64_t>(stack.matrix_bytes / sizeof(uint4))};
  }
  launch(context, fetch_kernel, {dim3(fetch_blocks), fetch_threads}, job);
}

}  // namespace hearth::cuda
