#include "compute/cuda/kernels/attention.cuh"

// Attention for decoding, which memory bounds at depth and latency otherwise. A block takes up to
// eight queries of one row through one part of its keys, and each warp has 16 tokens of every page.
// The rows' blocks for one part are neighbours, so the drafts of a sequence meet its keys in the
// second-level cache, and the parts that are not needed come last.
//
// Keys and values go straight from memory into the tensor cores' row fragments, 16 bytes a load.
// That shuffles a head's items, which does no harm: the queries are shuffled alike, and the sums
// are put right when the warps' results are merged.

namespace hearth::cuda {
namespace {

constexpr int warp_tokens = 16;
constexpr int part_warps = part_step / warp_tokens;
constexpr int part_threads = part_warps * warp_size;
constexpr int block_members = 8;
constexpr int merged_items = 64;  // at a time

/// For heads of up to Size items. Lanes lie eight by four, as in a fragment.
template <int Size, bool HasScales>
class KeyWalk {
 public:
  struct Shared {
    uint4 queries[block_members][Size / 8 + 4];
    float2 stats[part_warps][block_members];
    float sums[2][part_warps][block_members][merged_items + 4];
  };

  HEARTH_DEVICE KeyWalk(const AttentionJob& job, Shared& shared)
      : job_(job),
        shared_(shared),
        row_(blockIdx.x),
        head_(blockIdx.y % job.cache.heads),
        first_member_(blockIdx.y / job.cache.heads * block_members),
        keys_(job.part_of(job.visible(row_), blockIdx.z)),
        page_table_(job.cache.places[row_].page_table) {}

  HEARTH_DEVICE void run() {
    if (keys_.begin >= keys_.end) return;  // the first part's block waits for it
    int start = keys_.begin / part_step * part_step + warp_tokens * warp_index();
    std::byte* page = page_at(start);
    prefetch_tokens(page, start);
    await_inputs();
    load_queries();
    __syncthreads();
#pragma unroll 1
    for (; start < keys_.end; start += part_step) {
      std::byte* next = page_at(min(start + part_step, keys_.end - 1));
      if (start + part_step < keys_.end) prefetch_tokens(next, start + part_step);
      add_values(page + job_.cache.half_bytes(), start, to_weights(scores(page, start), start));
      page = next;
    }
    merge_warps();
  }

 private:
  HEARTH_DEVICE static int down() { return lane_index() / 4; }
  HEARTH_DEVICE static int across() { return lane_index() % 4; }

  HEARTH_DEVICE std::byte* page_at(int index) const {
    return job_.cache.half_page(page_table_, index, head_, Half::Keys);
  }

  HEARTH_DEVICE void prefetch_tokens(std::byte* page, int start) const {
    const CacheView& cache = job_.cache;
    if (lane_index() < 2) {
      prefetch_range(cache.items(page + lane_index() * cache.half_bytes(), start),
                     warp_tokens * cache.token_bytes());
    }
  }

  HEARTH_DEVICE void load_queries() const {
    constexpr int sharers = part_threads / block_members;
    const int member = threadIdx.x / sharers;
    load_query<Size, sharers>(job_.query(row_, head_, first_member_ + member),
                              first_member_ + member < job_.group ? job_.query_size : 0,
                              reinterpret_cast<uint2*>(shared_.queries[member]));
  }

  /// Eight items as float16. An unseen token gives zeros: it may be NaN, which a weight of 0 would
  /// not hide.
  HEARTH_DEVICE uint4 load_eight(std::byte* page, int index, int first) const {
    const CacheView& cache = job_.cache;
    const std::byte* items = cache.items(page, index);
    const bool exists = keys_.has(index) && first < cache.padded_size;
    if constexpr (HasScales) {
      return widen_eight(exists ? *reinterpret_cast<const uint2*>(items + first) : uint2{},
                         exists ? cache.scale(page, index) : 0);
    }
    return exists ? *reinterpret_cast<const uint4*>(items + sizeof(__half) * first) : uint4{};
  }

  /// [token][query]
  HEARTH_DEVICE SumFragment scores(std::byte* page, int start) const {
    SumFragment sum{};
#pragma unroll
    for (int first = 0; first < Size; first += 32) {
      const uint4 a = load_eight(page, start + down(), first + 8 * across());
      const uint4 b = load_eight(page, start + down() + 8, first + 8 * across());
      const uint4 q = shared_.queries[down()][first / 8 + across()];
      multiply_add(sum, {{a.x, b.x, a.y, b.y}}, {{q.x, q.y}});
      multiply_add(sum, {{a.z, b.z, a.w, b.w}}, {{q.z, q.w}});
    }
    return sum;
  }

  /// Combines the eight lanes that have the same two queries.
  template <class Combine>
  HEARTH_DEVICE static float over_tokens(float x, Combine combine) {
#pragma unroll
    for (int distance = 4; distance < warp_size; distance *= 2)
      x = combine(x, __shfl_xor_sync(all_lanes, x, distance));
    return x;
  }

  HEARTH_DEVICE ColumnFragment to_weights(SumFragment scores, int start) {
    float(&items)[4] = scores.items;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      items[i] = keys_.has(start + down() + i / 2 * 8) ? job_.scale * items[i] : -INFINITY;
#pragma unroll
    for (int own = 0; own < 2; ++own) {
      const float top =
          fmaxf(largest_[own], over_tokens(fmaxf(items[own], items[own + 2]), Largest()));
      const float shrink = share_of(largest_[own], top);
      largest_[own] = top;
      items[own] = share_of(items[own], top);
      items[own + 2] = share_of(items[own + 2], top);
      totals_[own] = fmaf(totals_[own], shrink, items[own] + items[own + 2]);
#pragma unroll
      for (int i = 0; i < Size / 8; ++i) sums_[i / 2].items[i % 2 * 2 + own] *= shrink;
    }
    return {
        {transposed(pack_halves(items[0], items[1])), transposed(pack_halves(items[2], items[3]))}};
  }

  /// In each 64 items, fragment f has items 8 down + 2 f and the next, as its two halves.
  HEARTH_DEVICE void add_values(std::byte* page, int start, const ColumnFragment& weights) {
#pragma unroll
    for (int first = 0; first < Size; first += merged_items) {
      unsigned words[4][4];  // [token][pair of items]
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        reinterpret_cast<uint4&>(words[i]) =
            load_eight(page, start + 2 * across() + i % 2 + i / 2 * 8, first + 8 * down());
      }
#pragma unroll
      for (int f = 0; f < 4; ++f) {
        const auto pair = [&](int i) {
          return __byte_perm(words[i / 2 * 2][f], words[i / 2 * 2 + 1][f], i % 2 ? 0x7632 : 0x5410);
        };
        multiply_add(sums_[first / 16 + f], {{pair(0), pair(1), pair(2), pair(3)}}, weights);
      }
    }
  }

  /// A thread merges four items of one query.
  HEARTH_DEVICE void merge_warps() const {
#pragma unroll
    for (int own = 0; own < 2; ++own) {
      const float total = over_tokens(totals_[own], Sum());
      if (down() == 0) shared_.stats[warp_index()][2 * across() + own] = {largest_[own], total};
    }
    __syncthreads();
    const int member = threadIdx.x / (merged_items / 4),
              item = threadIdx.x % (merged_items / 4) * 4;
    float largest = -INFINITY, total = 0, shares[part_warps];
    for (const auto& of_warp : shared_.stats) largest = fmaxf(largest, of_warp[member].x);
#pragma unroll
    for (int warp = 0; warp < part_warps; ++warp) {
      shares[warp] = share_of(shared_.stats[warp][member].x, largest);
      total = fmaf(shares[warp], shared_.stats[warp][member].y, total);
    }
    const bool exists = first_member_ + member < job_.group;
    const int64_t slot = job_.slot(row_, head_, blockIdx.z, first_member_ + member);
    if (exists && item == 0) job_.stats[slot] = {largest, total};

#pragma unroll
    for (int first = 0; first < Size; first += merged_items) {
      auto& sums = shared_.sums[first / merged_items % 2];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float* items = sums_[first / 16 + i / 2].items + i % 2;
        *reinterpret_cast<float2*>(
            &sums[warp_index()][2 * across() + i % 2][8 * down() + i / 2 * 2]) = {items[0],
                                                                                  items[2]};
      }
      __syncthreads();
      float4 sum{};
#pragma unroll
      for (int warp = 0; warp < part_warps; ++warp)
        sum = add_scaled(sum, shares[warp],
                         reinterpret_cast<const float4&>(sums[warp][member][item]));
      if (exists && first + item < job_.cache.padded_size)
        *reinterpret_cast<float4*>(job_.values + slot * job_.cache.padded_size + first + item) =
            sum;
    }
  }

  const AttentionJob& job_;
  Shared& shared_;
  int row_, head_, first_member_;
  KeyRange keys_;
  int page_table_;

  SumFragment sums_[Size / 16] = {};  // [item][query]
  float largest_[2] = {-INFINITY, -INFINITY};
  float totals_[2] = {};  // over this thread's tokens
};

template <int Size, bool HasScales>
__global__ __launch_bounds__(part_threads, Size <= 128 ? 4 : 2) void part_kernel(
    const __grid_constant__ AttentionJob job) {
  __shared__ typename KeyWalk<Size, HasScales>::Shared shared;
  KeyWalk<Size, HasScales>(job, shared).run();
}

template <bool HasScales>
auto part_kernel_for(int size) {
  if (size <= 128) return size <= 64 ? part_kernel<64, HasScales> : part_kernel<128, HasScales>;
  return size <= 256 ? part_kernel<256, HasScales> : part_kernel<max_head_size, HasScales>;
}

}  // namespace

void attend_in_decoding(Context& context, const AttentionJob& job) {
  const int size = job.cache.padded_size;
  const dim3 blocks(job.q.count, job.cache.heads * divide_up(job.group, block_members),
                    job.max_parts);
  launch(context,
         job.cache.has_scales() ? part_kernel_for<true>(size) : part_kernel_for<false>(size),
         {blocks, part_threads}, job);
}

}  // namespace hearth::cuda
