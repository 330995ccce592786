#include <algorithm>
#include <bit>

#include "compute/cuda/kernels/common.cuh"

// Gated DeltaNet, whole, in one launch. A block takes one value head of one sequence through its
// tokens in batches: the convolution with a thread a channel, the norms with a warp a token, and
// the delta rule with the matrix in registers. There a thread has 32 keys of one column, and the
// few threads of a column are neighbours, so tokens follow each other with no barrier.
//
// Latency bounds decoding. Prompts are bound by the arithmetic of as many multiprocessors as there
// are heads.

namespace hearth::cuda {
namespace {

constexpr int delta_threads = 512;
constexpr int batch_tokens = delta_threads / warp_size;
constexpr int thread_keys = 32;
constexpr int history = DeltaShape::history;
static_assert(batch_tokens >= max_decoding_rows);

struct DeltaJob {
  DeltaShape shape;
  HeadOrder order;
  RowsView qkv, z, alpha, beta, out;
  const float* filter;
  const float* decay;
  const float* alpha_bias;
  NormView norm;
  float* cells;
  const CellUse* uses;
  int slices;  // threads that share a column
  int matrix_floats, input_floats, head_floats;

  constexpr int padded_keys() const { return slices * thread_keys; }
  /// A token in shared memory: q and k padded with zeros, v, the share kept, and beta.
  constexpr int token_floats() const {
    return 2 * padded_keys() + round_up(shape.value_size + 2, 4);
  }
};

/// Raw inputs of one channel, a token apart.
struct Channel {
  const float* first;
  int stride;
};

class HeadScan {
 public:
  HEARTH_DEVICE HeadScan(const DeltaJob& job, int head)
      : job_(job),
        head_(head),
        tokens_(dynamic_shared<float>()),
        history_(tokens_ + batch_tokens * job.token_floats()) {}

  /// Asks for what the first sequence will need, and the kernel before this one does not write.
  HEARTH_DEVICE void prefetch_state() const {
    const int cell = job_.uses[0].from;
    if (cell != CellUse::empty)
      prefetch_floats(part_of(cell), job_.matrix_floats + history * job_.input_floats);
    if (threadIdx.x < job_.input_floats - 2)
      prefetch(job_.filter + DeltaShape::taps * column_of(threadIdx.x));
    prefetch_floats(job_.norm.scale, job_.shape.value_size);
    prefetch(job_.decay + head_);
    prefetch(job_.alpha_bias + head_);
  }

  HEARTH_DEVICE void run(int first_row, int rows) {
    const CellUse use = job_.uses[first_row];
    const float* from = use.from == CellUse::empty ? nullptr : part_of(use.from);
    float* to = part_of(use.to);
    float* saved = to + job_.matrix_floats;
    __syncthreads();
    for (int i = threadIdx.x; i < batch_tokens * job_.token_floats(); i += delta_threads)
      tokens_[i] = 0;
    each_history_item(
        [&](int i) { history_[i] = from != nullptr ? from[job_.matrix_floats + i] : 0; });

    // The first round takes in the pending rows. Before tentative rows it also brings `to` up to
    // date.
    const bool tentative = use.tentative != 0;
    const int first_round = use.pending > 0 || (tentative && from != to) ? -batch_tokens : 0;
#pragma unroll 1
    for (int done = first_round; done < rows; done += batch_tokens) {
      const bool is_pending = done < 0;
      const bool is_tentative = tentative && !is_pending;
      const int count = is_pending ? use.pending : min(batch_tokens, rows - done);
      if (is_tentative) each_history_item([&](int i) { saved[i] = history_[i]; });
      __syncthreads();
      for (int c = threadIdx.x; c < job_.input_floats; c += delta_threads) {
        const Channel channel =
            is_pending ? Channel{from + job_.matrix_floats + history * job_.input_floats + c,
                                 job_.input_floats}
                       : channel_in_step(c, first_row + done);
        convolve(c, channel, count,
                 is_tentative ? saved + history * job_.input_floats + c : nullptr);
      }
      __syncthreads();
      if (warp_index() < count) prepare_token(token(warp_index()));
      __syncthreads();
      apply_rule(count, from, is_tentative ? nullptr : to);
      if (!is_tentative) from = to;
      __syncthreads();
      if (!is_pending && warp_index() < count)
        write_output(first_row + done + warp_index(), token(warp_index()));
    }
    if (!tentative) each_history_item([&](int i) { saved[i] = history_[i]; });
  }

 private:
  HEARTH_DEVICE float* part_of(int64_t cell) const {
    return job_.cells + (cell * job_.shape.value_heads + head_) * job_.head_floats;
  }
  HEARTH_DEVICE float* token(int index) const { return tokens_ + index * job_.token_floats(); }
  HEARTH_DEVICE float* values_of(float* token) const { return token + 2 * job_.padded_keys(); }

  /// A channel's items always fall to the same thread.
  template <class Body>
  HEARTH_DEVICE void each_history_item(Body body) const {
    for (int c = threadIdx.x; c < job_.input_floats; c += delta_threads) {
#pragma unroll
      for (int age = 0; age < history; ++age) body(age * job_.input_floats + c);
    }
  }

  /// Where one of this head's channels of q, k or v lies in a row of qkv.
  HEARTH_DEVICE int column_of(int c) const {
    const DeltaShape& shape = job_.shape;
    const int key_head = job_.order == HeadOrder::Tiled
                             ? head_ % shape.key_heads
                             : head_ / (shape.value_heads / shape.key_heads);
    if (c < shape.key_size) return key_head * shape.key_size + c;
    if (c < 2 * shape.key_size) return (shape.key_heads + key_head - 1) * shape.key_size + c;
    return 2 * (shape.key_heads - 1) * shape.key_size + head_ * shape.value_size + c;
  }

  HEARTH_DEVICE Channel channel_in_step(int c, int row) const {
    if (c < job_.input_floats - 2) return {job_.qkv[row] + column_of(c), job_.qkv.stride};
    const RowsView& gates = c == job_.input_floats - 2 ? job_.alpha : job_.beta;
    return {gates[row] + head_, gates.stride};
  }

  /// Alpha and beta pass through as they are. `copy` gets the raw inputs, unless it is null.
  HEARTH_DEVICE void convolve(int c, Channel channel, int count, float* copy) const {
    const int size = job_.shape.key_size, floats = job_.input_floats;
    const bool is_gate = c >= floats - 2;
    const float4 taps =
        is_gate ? float4{} : reinterpret_cast<const float4*>(job_.filter)[column_of(c)];
    float* out = tokens_ + c + min(c / size, 2) * (job_.padded_keys() - size);
    float raw[batch_tokens];
#pragma unroll
    for (int t = 0; t < batch_tokens; ++t)
      raw[t] = t < count ? channel.first[static_cast<int64_t>(t) * channel.stride] : 0;
    float oldest = history_[c], older = history_[floats + c], last = history_[2 * floats + c];
#pragma unroll
    for (int t = 0; t < batch_tokens; ++t) {
      if (t >= count) break;
      const float sum =
          fmaf(taps.w, raw[t], fmaf(taps.z, last, fmaf(taps.y, older, taps.x * oldest)));
      out[t * job_.token_floats()] = is_gate ? raw[t] : activate(Activation::Silu, sum);
      if (copy != nullptr) copy[t * floats] = raw[t];
      oldest = older;
      older = last;
      last = raw[t];
    }
    history_[c] = oldest;
    history_[floats + c] = older;
    history_[2 * floats + c] = last;
  }

  HEARTH_DEVICE void prepare_token(float* token) const {
    const int size = job_.shape.key_size;
#pragma unroll
    for (int is_key = 0; is_key < 2; ++is_key) {
      float* x = token + is_key * job_.padded_keys();
      float squares = 0;
      for (int i = lane_index(); i < size; i += warp_size) squares = fmaf(x[i], x[i], squares);
      const float gain = 1 / sqrtf((reduce_lanes(squares, Sum()) + 1e-6F) * (is_key ? 1 : size));
      for (int i = lane_index(); i < size; i += warp_size) x[i] *= gain;
    }
    if (lane_index() != 0) return;
    float* gates = values_of(token) + job_.shape.value_size;
    const float alpha = gates[0] + job_.alpha_bias[head_];
    gates[0] = static_cast<float>(
        exp(static_cast<double>(job_.decay[head_] * (alpha > 20 ? alpha : log1pf(expf(alpha))))));
    gates[1] = sigmoid(gates[1]);
  }

  /// Leaves M^T q in place of each token's v. A null `from` is zeros, and a null `to` is not
  /// written.
  HEARTH_DEVICE void apply_rule(int count, const float* from, float* to) const {
    const DeltaShape& shape = job_.shape;
    const int slices = job_.slices, slice = threadIdx.x % slices;
    // Slices take turns of four keys, so that their loads fall in different banks.
    const auto key_of = [&](int i) { return (i / 4 * slices + slice) * 4 + i % 4; };
    for (int first = 0; first < shape.value_size; first += delta_threads / slices) {
      const int column = first + threadIdx.x / slices;
      const bool exists = column < shape.value_size;
      const int place = column / DeltaShape::block * shape.key_size * DeltaShape::block +
                        column % DeltaShape::block;
      float m[thread_keys];
#pragma unroll
      for (int i = 0; i < thread_keys; ++i)
        m[i] = from != nullptr && exists && key_of(i) < shape.key_size
                   ? from[place + key_of(i) * DeltaShape::block]
                   : 0;
#pragma unroll 1
      for (int t = 0; t < count; ++t) {
        float* values = values_of(token(t));
        const float output = take_in(m, token(t) + 4 * slice, exists ? values[column] : 0,
                                     values + shape.value_size);
        __syncwarp();
        if (exists && slice == 0) values[column] = output;
      }
#pragma unroll
      for (int i = 0; i < thread_keys; ++i) {
        if (to != nullptr && exists && key_of(i) < shape.key_size)
          to[place + key_of(i) * DeltaShape::block] = m[i];
      }
    }
  }

  HEARTH_DEVICE float take_in(float (&m)[thread_keys], const float* query, float value,
                              const float* gates) const {
    const auto four = [&](const float* x, int i) {
      return *reinterpret_cast<const float4*>(x + i * job_.slices);
    };
    const auto dot = [&](const float* x) {
      float4 sum{};
#pragma unroll
      for (int i = 0; i < thread_keys; i += 4) {
        const float4 y = four(x, i);
        sum = {fmaf(m[i], y.x, sum.x), fmaf(m[i + 1], y.y, sum.y), fmaf(m[i + 2], y.z, sum.z),
               fmaf(m[i + 3], y.w, sum.w)};
      }
      return reduce_lanes((sum.x + sum.y) + (sum.z + sum.w), Sum(), job_.slices);
    };
    const float* key = query + job_.padded_keys();
    const float kept = gates[0];
    const float delta = gates[1] * fmaf(-kept, dot(key), value);
#pragma unroll
    for (int i = 0; i < thread_keys; i += 4) {
      const float4 k = four(key, i);
      const float items[] = {k.x, k.y, k.z, k.w};
#pragma unroll
      for (int j = 0; j < 4; ++j) m[i + j] = fmaf(items[j], delta, kept * m[i + j]);
    }
    return dot(query);
  }

  HEARTH_DEVICE void write_output(int row, float* token) const {
    const int size = job_.shape.value_size;
    const NormedRow output(WholeWarp(), job_.norm, values_of(token), size);
#pragma unroll 4
    for (int i = lane_index(); i < size; i += warp_size)
      job_.out[row][head_ * size + i] =
          gated(Activation::Silu, job_.z[row][head_ * size + i], output.one(job_.norm, i));
  }

  const DeltaJob& job_;
  int head_;
  float* tokens_;
  float* history_;  // [history][input_floats]
};

/// The first row after `row` that belongs to another sequence. Each warp works it out for itself.
HEARTH_DEVICE int end_of_sequence(const DeltaJob& job, int row) {
  for (int first = row + 1;; first += warp_size) {
    const int own = first + lane_index();
    const unsigned ends =
        __ballot_sync(all_lanes, own >= job.qkv.count || job.uses[own].to != job.uses[row].to);
    if (ends != 0) return first + __ffs(ends) - 1;
  }
}

__global__ __launch_bounds__(delta_threads) void delta_kernel(
    const __grid_constant__ DeltaJob job) {
  if (blockIdx.y == 0) HeadScan(job, blockIdx.x).prefetch_state();
  await_inputs();
  for (int row = 0, end = 0, sequence = 0; row < job.qkv.count; row = end, ++sequence) {
    end = end_of_sequence(job, row);
    if (sequence % gridDim.y == blockIdx.y) HeadScan(job, blockIdx.x).run(row, end - row);
  }
}

}  // namespace

void run(Context& context, const DeltaNet& op) {
  const DeltaShape& shape = op.shape;
  const DeltaJob job{
      shape,
      op.order,
      view(op.qkv),
      view(op.z),
      view(op.alpha),
      view(op.beta),
      view(op.out),
      address(op.filter),
      address(op.decay),
      address(op.alpha_bias),
      view(op.norm),
      address(op.cells),
      address(op.uses),
      static_cast<int>(std::bit_ceil<unsigned>(divide_up(shape.key_size, thread_keys))),
      shape.matrix_floats(),
      shape.input_floats(),
      shape.head_floats()};
  const size_t floats = batch_tokens * job.token_floats() + history * job.input_floats;
  const int sequences_at_once =
      std::clamp(context.multiprocessors / shape.value_heads, 1, op.qkv.count);
  launch(context, delta_kernel,
         {dim3(shape.value_heads, sequences_at_once), delta_threads, sizeof(float) * floats}, job);
}

}  // namespace hearth::cuda
