#include "compute/cuda/kernels/attention.cuh"
#include "compute/cuda/kernels/mma.cuh"

// Flash attention. A block holds 16 or 64 queries that share a K/V head, and walks their keys a
// tile at a time with an online softmax. Its four warps divide the scores among them, and then the
// output's dimensions, so that even a head of 512 fits in registers. Values arrive while the scores
// are computed, and the next keys while the values are used.
//
// Memory bounds decoding, and the traffic of shared memory bounds prompts.

namespace hearth::cuda {
namespace {

constexpr int attention_warps = 4;
constexpr int attention_threads = attention_warps * warp_size;
constexpr int score_stride = key_tile + 2;
constexpr int weight_stride = key_tile + row_padding;
#if __CUDA_ARCH__ >= 800
constexpr bool has_two_buffers = true;
#else
constexpr bool has_two_buffers = false;  // copies do not overlap anything, and memory is scarce
#endif

struct FlashJob {
  AttentionJob attention;
  int block_rows;     // of the step, in a block
  int block_members;  // query heads of a group, in a block
};

constexpr size_t flash_bytes(int queries, int padded_size, bool two_buffers) {
  return sizeof(__half) *
             ((queries + (two_buffers ? 2 : 1) * key_tile) * (padded_size + row_padding) +
              queries * weight_stride) +
         sizeof(float) * queries * (score_stride + 1);
}

/// Some rows of one sequence, against one K/V head. Query i is member i % members of row
/// i / members.
template <int Queries, int MaxSize>
class FlashBlock {
 public:
  HEARTH_DEVICE FlashBlock(const AttentionJob& job, int first_row, int rows, int head,
                           int first_member, int members)
      : job_(job),
        first_row_(first_row),
        rows_(rows),
        head_(head),
        first_member_(first_member),
        members_(members),
        size_(job.cache.padded_size),
        stride_(size_ + row_padding),
        queries_(dynamic_shared<__half>()),
        keys_(queries_ + Queries * stride_),
        values_(keys_ + (has_two_buffers ? key_tile * stride_ : 0)),
        weights_(values_ + key_tile * stride_),
        scores_(reinterpret_cast<float*>(weights_ + Queries * weight_stride)),
        shrinks_(scores_ + Queries * score_stride) {}

  HEARTH_DEVICE void run(int part) {
    const KeyRange all = job_.part_of(
        {job_.visible(first_row_).begin, job_.visible(first_row_ + rows_ - 1).end}, part);
    if (all.begin >= all.end) return;
    const KeyRange own = job_.visible(first_row_ + min(own_query() / members_, rows_ - 1));
    const int page_table = job_.cache.places[first_row_].page_table;
    const auto request = [&](Half half, int start) { request_tile(page_table, half, start, all); };

    const int first = all.begin / key_tile * key_tile;
    __syncthreads();
    request(Half::Keys, first);
    load_queries();
    for (int start = first; start < all.end; start += key_tile) {
      await_copies<0>();
      __syncthreads();
      if (has_two_buffers) request(Half::Values, start);
      compute_scores();
      __syncthreads();
      request(has_two_buffers ? Half::Keys : Half::Values,
              has_two_buffers ? start + key_tile : start);
      compute_weights({max(own.begin, all.begin) - start, min(own.end, all.end) - start});
      await_copies<1>();
      __syncthreads();
      add_values();
      if (has_two_buffers) continue;
      __syncthreads();
      request(Half::Keys, start + key_tile);
    }
    store(part);
  }

 private:
  static constexpr int query_tiles = Queries / 16;
  static constexpr int column_tiles = MaxSize / 8 / attention_warps;
  static constexpr int query_threads = attention_threads / Queries;

  HEARTH_DEVICE static int own_query() { return threadIdx.x / query_threads; }
  HEARTH_DEVICE static int column_of(int tile) {
    return (tile * attention_warps + warp_index()) * 8;
  }

  HEARTH_DEVICE void load_queries() const {
    for (int i = threadIdx.x; i < Queries * size_ / 4; i += attention_threads) {
      const int query = i / (size_ / 4), first = i % (size_ / 4) * 4;
      float4 x{};
      if (query < rows_ * members_)
        x = load_four(
            job_.query(first_row_ + query / members_, head_, first_member_ + query % members_),
            first, job_.query_size);
      auto* to = reinterpret_cast<__half2*>(queries_ + query * stride_ + first);
      to[0] = {to_half_saturating(x.x), to_half_saturating(x.y)};
      to[1] = {to_half_saturating(x.z), to_half_saturating(x.w)};
    }
  }

  /// Tokens that no query sees become zeros: they may be NaN, which a weight of 0 would not hide.
  HEARTH_DEVICE void request_tile(int page_table, Half half, int start, KeyRange seen) const {
    const CacheView& cache = job_.cache;
    if (start < seen.end) {
      constexpr int token_threads = attention_threads / key_tile;
      const int token = threadIdx.x / token_threads, index = start + token;
      std::byte* page = cache.half_page(page_table, start, head_, half);
      const std::byte* items = cache.items(page, index);
      __half* to = (half == Half::Keys ? keys_ : values_) + token * stride_;
      for (int i = threadIdx.x % token_threads * 8; i < size_; i += token_threads * 8) {
        if (index < seen.begin || index >= seen.end) {
          *reinterpret_cast<uint4*>(to + i) = {};
        } else if (cache.has_scales()) {
          widen_eight(*reinterpret_cast<const uint2*>(items + i), cache.scale(page, index), to + i);
        } else {
          start_copy(to + i, items + i * sizeof(__half));
        }
      }
    }
    end_copy_group();
  }

  HEARTH_DEVICE static void widen_eight(uint2 codes, float scale, __half* to) {
    const auto two = [&](unsigned bytes) {
      return pack_halves(static_cast<int8_t>(bytes) * scale,
                         static_cast<int8_t>(bytes >> 8) * scale);
    };
    *reinterpret_cast<uint4*>(to) = {two(codes.x), two(codes.x >> 16), two(codes.y),
                                     two(codes.y >> 16)};
  }

  /// A warp has 16 queries and as many keys as that leaves it.
  HEARTH_DEVICE void compute_scores() const {
    constexpr int tiles = key_tile / 8 * query_tiles / attention_warps;
    const int first_query = warp_index() % query_tiles * 16,
              first_key = warp_index() / query_tiles * tiles * 8;
    SumFragment sums[tiles] = {};
#pragma unroll 4
    for (int k = 0; k < size_; k += 16) {
      const RowFragment a = load_rows(queries_ + first_query * stride_ + k, stride_);
#pragma unroll
      for (int n = 0; n < tiles; ++n)
        multiply_add(sums[n], a, load_columns(keys_ + (first_key + 8 * n) * stride_ + k, stride_));
    }
#pragma unroll
    for (int n = 0; n < tiles; ++n)
      store_sums(sums[n], scores_ + first_query * score_stride + first_key + 8 * n, score_stride);
  }

  /// A few threads share each query's scores. `seen` counts from the start of the tile.
  HEARTH_DEVICE void compute_weights(KeyRange seen) {
    constexpr int count = key_tile / query_threads;
    const int first = threadIdx.x % query_threads * count;
    float scores[count], top = largest_;
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const int key = first + i;
      scores[i] = key >= seen.begin && key < seen.end
                      ? job_.scale * scores_[own_query() * score_stride + key]
                      : -INFINITY;
      top = fmaxf(top, scores[i]);
    }
    top = reduce_lanes(top, Largest(), query_threads);
    const float shift = top == -INFINITY ? 0 : top;  // no key has been seen yet
    const float shrink = __expf(largest_ - shift);
    largest_ = top;
    total_ *= shrink;
#pragma unroll
    for (int i = 0; i < count; i += 2) {
      const float a = __expf(scores[i] - shift), b = __expf(scores[i + 1] - shift);
      total_ += a + b;
      *reinterpret_cast<unsigned*>(weights_ + own_query() * weight_stride + first + i) =
          pack_halves(a, b);
    }
    if (first == 0) shrinks_[own_query()] = shrink;
  }

  HEARTH_DEVICE void add_values() {
    RowFragment weights[query_tiles][key_tile / 16];
    float shrinks[query_tiles][2];
#pragma unroll
    for (int m = 0; m < query_tiles; ++m) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        weights[m][half] = load_rows(weights_ + 16 * m * weight_stride + 16 * half, weight_stride);
        shrinks[m][half] = shrinks_[16 * m + 8 * half + lane_index() / 4];
      }
    }
#pragma unroll
    for (int n = 0; n < column_tiles; ++n) {
      if (column_of(n) >= size_) break;
      const ColumnFragment low = load_columns_transposed(values_ + column_of(n), stride_);
      const ColumnFragment high =
          load_columns_transposed(values_ + 16 * stride_ + column_of(n), stride_);
#pragma unroll
      for (int m = 0; m < query_tiles; ++m) {
#pragma unroll
        for (int i = 0; i < 4; ++i) sums_[m][n].items[i] *= shrinks[m][i / 2];
        multiply_add(sums_[m][n], weights[m][0], low);
        multiply_add(sums_[m][n], weights[m][1], high);
      }
    }
  }

  HEARTH_DEVICE void store(int part) const {
    const auto slot = [&](int query) {
      return job_.slot(first_row_ + query / members_, head_, part,
                       first_member_ + query % members_);
    };
    const float total = reduce_lanes(total_, Sum(), query_threads);
    if (threadIdx.x % query_threads == 0 && own_query() < rows_ * members_)
      job_.stats[slot(own_query())] = {largest_, total};
#pragma unroll
    for (int half = 0; half < 2 * query_tiles; ++half) {
      const int query = 8 * half + lane_index() / 4;
      if (query >= rows_ * members_) continue;
      float* out = job_.values + slot(query) * size_ + lane_index() % 4 * 2;
#pragma unroll
      for (int n = 0; n < column_tiles; ++n) {
        const float* items = sums_[half / 2][n].items + half % 2 * 2;
        if (column_of(n) < size_)
          *reinterpret_cast<float2*>(out + column_of(n)) = {items[0], items[1]};
      }
    }
  }

  const AttentionJob& job_;
  int first_row_, rows_, head_, first_member_, members_;
  int size_, stride_;
  __half *queries_, *keys_, *values_, *weights_;
  float *scores_, *shrinks_;

  SumFragment sums_[query_tiles][column_tiles] = {};
  float largest_ = -INFINITY;  // of this thread's query
  float total_ = 0;            // over this thread's keys
};

template <int Queries, int MaxSize>
__global__ __launch_bounds__(attention_threads) void flash_kernel(
    const __grid_constant__ FlashJob job) {
  await_inputs();
  const AttentionJob& attention = job.attention;
  const Place* places = attention.cache.places;
  const int member_blocks = divide_up(attention.group, job.block_members);
  const int first_member = blockIdx.y % member_blocks * job.block_members;
  // The last rows see the most keys, so they start first.
  const int first_row = (gridDim.x - 1 - blockIdx.x) * job.block_rows;
  const int end = min(first_row + job.block_rows, attention.q.count);
  for (int row = first_row, next = row; row < end; row = next) {
    while (next < end && places[next].page_table == places[row].page_table) ++next;
    FlashBlock<Queries, MaxSize>(attention, row, next - row, blockIdx.y / member_blocks,
                                 first_member,
                                 min(job.block_members, attention.group - first_member))
        .run(blockIdx.z);
  }
}

}  // namespace

void attend_on_tensor_cores(Context& context, const AttentionJob& job) {
  const int size = job.cache.padded_size;
  const bool decoding = job.q.count <= max_decoding_rows;
  const auto bytes = [&](int queries) {
    return flash_bytes(queries, size, context.copies_asynchronously());
  };
  const int queries = !decoding && size <= 256 && bytes(64) <= context.shared_bytes ? 64 : 16;
  const auto kernel = queries == 64
                          ? (size <= 128 ? flash_kernel<64, 128> : flash_kernel<64, 256>)
                          : (size <= 256 ? flash_kernel<16, 256> : flash_kernel<16, max_head_size>);
  const int members = std::min(job.group, queries);
  const int rows = decoding ? 1 : queries / members;
  const dim3 blocks(divide_up(job.q.count, rows), job.cache.heads * divide_up(job.group, members),
                    job.max_parts);
  launch(context, kernel, {blocks, attention_threads, bytes(queries)}, {job, rows, members});
}

}  // namespace hearth::cuda
