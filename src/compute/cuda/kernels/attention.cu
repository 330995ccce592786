#include <algorithm>

#include "compute/cuda/kernels/attention.cuh"

// Attention's plan, its plain float32 form for full precision, and the merging of parts.

namespace hearth::cuda {
namespace {

constexpr int max_key_parts = 128;
constexpr int lane_items = max_head_size / warp_size;

/// A warp takes one query through one part of its keys, a key at a time. It is simple, and slow.
__global__ void float_attention_kernel(const __grid_constant__ AttentionJob job) {
  await_inputs();
  const CacheView& cache = job.cache;
  const int row = blockIdx.x, head = blockIdx.y / job.group, member = blockIdx.y % job.group;
  const KeyRange keys = job.part_of(job.visible(row), blockIdx.z);
  if (keys.begin >= keys.end) return;
  const int page_table = cache.places[row].page_table;
  const auto each_item = [&](int size, auto body) {
#pragma unroll
    for (int n = 0; n < lane_items; ++n) {
      if (const int i = n * warp_size + lane_index(); i < size) body(n, i);
    }
  };
  const auto item = [&](std::byte* page, int index, int i) {
    const std::byte* items = cache.items(page, index);
    return cache.has_scales() ? reinterpret_cast<const int8_t*>(items)[i] * cache.scale(page, index)
                              : reinterpret_cast<const float*>(items)[i];
  };

  float query[lane_items] = {}, sums[lane_items] = {};
  each_item(job.query_size, [&](int n, int i) { query[n] = job.query(row, head, member)[i]; });
  float largest = -INFINITY, total = 0;
  for (int index = keys.begin; index < keys.end; ++index) {
    std::byte* key_page = cache.half_page(page_table, index, head, Half::Keys);
    std::byte* value_page = cache.half_page(page_table, index, head, Half::Values);
    float dot = 0;
    each_item(cache.padded_size,
              [&](int n, int i) { dot = fmaf(query[n], item(key_page, index, i), dot); });
    const float score = job.scale * reduce_lanes(dot, Sum());
    const float top = fmaxf(largest, score);
    const float shrink = expf(largest - top), weight = expf(score - top);
    largest = top;
    total = fmaf(total, shrink, weight);
    each_item(cache.padded_size, [&](int n, int i) {
      sums[n] = fmaf(weight, item(value_page, index, i), sums[n] * shrink);
    });
  }
  const int64_t slot = job.slot(row, head, blockIdx.z, member);
  each_item(cache.padded_size,
            [&](int n, int i) { job.values[slot * cache.padded_size + i] = sums[n]; });
  if (lane_index() == 0) job.stats[slot] = {largest, total};
}

struct TurnJob {
  RowsView q, turned;
  int query_stride, size, padded_size;
};

/// An 8-bit cache holds its keys turned, so the queries must be too. A warp a head.
__global__ void turn_queries_kernel(const TurnJob job) {
  __shared__ float head[max_head_size];
  await_inputs();
  const float* query = job.q[blockIdx.x] + blockIdx.y * job.query_stride;
  for (int i = lane_index(); i < job.padded_size; i += warp_size)
    head[i] = i < job.size ? query[i] : 0;
  turn_head(head, job.padded_size);
  for (int i = lane_index(); i < job.padded_size; i += warp_size)
    job.turned[blockIdx.x][blockIdx.y * job.padded_size + i] = head[i];
}

struct MergeJob {
  AttentionJob attention;
  const float* sinks;
  RowsView gated_q;  // if there are gates
  RowsView out;
};

/// A block a query, and a thread an item.
__global__ void merge_kernel(const __grid_constant__ MergeJob job) {
  __shared__ float weights[max_key_parts];
  __shared__ float head[max_head_size];
  await_inputs();
  const AttentionJob& attention = job.attention;
  const CacheView& cache = attention.cache;
  const int row = blockIdx.x, query_head = blockIdx.y;
  const int parts = attention.part_count(attention.visible(row));
  const int64_t first_slot =
      attention.slot(row, query_head / attention.group, 0, query_head % attention.group);
  if (warp_index() == 0) {
    const float sink = job.sinks != nullptr ? job.sinks[query_head] : -INFINITY;
    const auto stats = [&](int part) {
      return attention.stats[first_slot + part * attention.group];
    };
    float largest = sink, total = 0;
    for (int part = lane_index(); part < parts; part += warp_size)
      largest = fmaxf(largest, stats(part).x);
    largest = reduce_lanes(largest, Largest());
    for (int part = lane_index(); part < parts; part += warp_size)
      total = fmaf(weights[part] = expf(stats(part).x - largest), stats(part).y, total);
    total = reduce_lanes(total, Sum()) + expf(sink - largest);
    for (int part = lane_index(); part < parts; part += warp_size) weights[part] /= total;
  }
  __syncthreads();

  const int i = threadIdx.x;
  float sum = 0;
  if (i < cache.padded_size) {
    const float* values = attention.values + first_slot * cache.padded_size + i;
#pragma unroll 16
    for (int part = 0; part < parts; ++part)
      sum = fmaf(weights[part], values[part * attention.group * cache.padded_size], sum);
  }
  if (cache.has_scales()) {
    head[i] = sum;
    __syncthreads();
    if (warp_index() == 0) turn_head(head, cache.padded_size);
    __syncthreads();
    sum = head[i];
  }
  if (i >= cache.size) return;
  if (job.gated_q.data != nullptr)
    sum *= sigmoid(job.gated_q[row][(2 * query_head + 1) * cache.size + i]);
  job.out[row][query_head * cache.size + i] = sum;
}

}  // namespace

void run(Context& context, const Attend& op) {
  const CacheView cache = view(op.cache, op.paging, context.precision);
  const int rows = op.q.count, query_heads = op.out.width / cache.size;
  AttentionJob job{.cache = cache,
                   .q = view(op.q),
                   .query_stride = (op.gated ? 2 : 1) * cache.size,
                   .query_size = cache.size,
                   .group = query_heads / cache.heads,
                   .scale = op.scale,
                   .window = op.window,
                   .causal = op.causal,
                   .max_parts = 1};
  // Enough blocks for one row to keep the memory busy.
  if (rows <= max_decoding_rows)
    job.max_parts = std::clamp(3 * context.multiprocessors / cache.heads, 1, max_key_parts);
  const size_t slots = static_cast<size_t>(rows) * query_heads * job.max_parts;
  job.values = context.scratch<float>(ScratchKind::Intermediate, slots * (cache.padded_size + 2));
  job.stats = reinterpret_cast<float2*>(job.values + slots * cache.padded_size);

  if (cache.has_scales()) {
    const int width = query_heads * cache.padded_size;
    const RowsView turned{
        context.scratch<float>(ScratchKind::Operand, static_cast<size_t>(rows) * width), rows,
        width, width};
    launch(context, turn_queries_kernel, {dim3(rows, query_heads), warp_size},
           {job.q, turned, job.query_stride, cache.size, cache.padded_size});
    job.q = turned;
    job.query_stride = job.query_size = cache.padded_size;
  }
  if (context.precision == Precision::Fast) {
    attend_on_tensor_cores(context, job);
  } else {
    launch(context, float_attention_kernel, {dim3(rows, query_heads, job.max_parts), warp_size},
           job);
  }
  launch(context, merge_kernel, {dim3(rows, query_heads), round_up(cache.padded_size, warp_size)},
         {job, address(op.sinks), op.gated ? view(op.q) : RowsView{}, view(op.out)});
}

}  // namespace hearth::cuda
