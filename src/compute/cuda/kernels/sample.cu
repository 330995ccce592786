#include "compute/cuda/kernels/common.cuh"
#include "compute/random.h"

// A block samples one row. It keeps the tokens that could win, and finds each cut-off among them a
// byte at a time, so nothing is sorted. Chances are summed as integers, which makes the order of
// the atomics irrelevant. One multiprocessor's loads bound it.

namespace hearth::cuda {
namespace {

using Key = unsigned long long;

constexpr int sample_threads = 1024;
static_assert(sample_threads >= Sample::max_recent);

struct SampleJob {
  RowsView logits;
  const SampleSettings* settings;
  const int32_t* recent;
  int32_t* out;
  Key* candidates;   // room for a vocabulary a row
  float* penalized;  // the same
};

/// A key whose order is that of the values, and among equals puts the lowest index on top.
HEARTH_DEVICE Key ranking_key(float value, int index) {
  const unsigned bits = __float_as_uint(value + 0.0F);  // -0 becomes 0
  const unsigned ordered = bits >> 31 != 0 ? ~bits : bits | 1U << 31;
  return static_cast<Key>(ordered) << 32 | ~static_cast<unsigned>(index);
}

HEARTH_DEVICE float value_of(Key key) {
  const auto ordered = static_cast<unsigned>(key >> 32);
  return __uint_as_float(ordered >> 31 != 0 ? ordered & INT32_MAX : ~ordered);
}

HEARTH_DEVICE int index_of(Key key) {
  return static_cast<int>(~static_cast<unsigned>(key));
}

template <class Body>
HEARTH_DEVICE void for_each_below(int count, Body body) {
#pragma unroll 8
  for (int i = threadIdx.x; i < count; i += sample_threads) body(i);
}

HEARTH_DEVICE void penalize(const SampleSettings& settings, const int32_t* recent, float* logits) {
  const int own = threadIdx.x;
  if (own >= settings.recent_count) return;
  int count = 0;
  for (int i = 0; i < settings.recent_count; ++i) {
    if (recent[i] != recent[own]) continue;
    if (i < own) return;  // a token's first occurrence does the work
    ++count;
  }
  float& logit = logits[recent[own]];
  logit = logit > 0 ? logit / settings.repeat_penalty : logit * settings.repeat_penalty;
  logit -= settings.presence_penalty + static_cast<float>(count) * settings.frequency_penalty;
}

/// The highest key such that the weights of those at or above it reach `target`, or 0.
template <class Weight>
HEARTH_DEVICE Key cut_off(const Key* keys, int count, Key target, Weight weight_of) {
  constexpr int digits = 256;
  static_assert(digits <= sample_threads);
  Key* bins = dynamic_shared<Key>();
  Key prefix = 0;
  for (int shift = 56; shift >= 0; shift -= 8) {
    __syncthreads();
    if (threadIdx.x < digits) bins[threadIdx.x] = 0;
    __syncthreads();
    // Most keys share their high digits, so a thread adds up each run of equal ones by itself.
    int digit = 0;
    Key run = 0;
    for_each_below(count, [&](int i) {
      if ((keys[i] ^ prefix) >> shift >= digits) return;
      const int own = keys[i] >> shift & (digits - 1);
      if (own != digit && run > 0) atomicAdd(bins + digit, run);
      run = (own == digit ? run : 0) + weight_of(keys[i]);
      digit = own;
    });
    if (run > 0) atomicAdd(bins + digit, run);
    __syncthreads();
    // Each warp walks down the digits, 32 at a time, to the one that reaches the target.
    for (int top = digits - 1; top > 0; top -= warp_size) {
      const Key own = bins[top - lane_index()];
      Key covered = own;
      for (int distance = 1; distance < warp_size; distance *= 2) {
        const Key above = __shfl_up_sync(all_lanes, covered, distance);
        if (lane_index() >= distance) covered += above;
      }
      const unsigned reached = __ballot_sync(all_lanes, covered >= target);
      const int last = reached != 0 ? __ffs(reached) - 1 : warp_size - 1;
      target -= __shfl_sync(all_lanes, reached != 0 ? covered - own : covered, last);
      if (reached == 0 && top < warp_size) return 0;
      if (reached == 0) continue;
      prefix |= static_cast<Key>(top - last) << shift;
      break;
    }
  }
  return prefix;
}

HEARTH_DEVICE Key kth_best(const Key* keys, int count, int k) {
  return cut_off(keys, count, k, [](Key) { return Key{1}; });
}

HEARTH_DEVICE int pick(const SampleSettings& settings, const float* logits, int vocabulary,
                       Key* candidates) {
  __shared__ int found;
  Key own_best = 0;
  int top_bits = 0;
  if (threadIdx.x == 0) found = 0;
  for_each_below(vocabulary, [&](int i) {
    own_best = max(own_best, ranking_key(logits[i], i));
    top_bits = max(top_bits, magnitude_bits(logits[i]));
  });
  if (reduce_block(top_bits, Largest()) >= magnitude_bits(INFINITY)) return Sample::no_token;
  const Key best = reduce_block(own_best, Largest());
  const float sharpness = 1 / settings.temperature;
  if (!isfinite(sharpness)) return index_of(best);

  const float largest = value_of(best), min_scaled = logf(settings.min_p);
  const auto scaled = [&](float logit) { return (logit - largest) * sharpness; };
  const auto chance = [&](float logit) { return __float2ull_rn(expf(scaled(logit)) * 0x1p38F); };
  const bool has_top_k = settings.top_k > 0 && settings.top_k < vocabulary;
  Key lowest = 0;
  if (has_top_k) {
    // At least k tokens are as good as the kth of the threads' bests, and seldom many more.
    if (threadIdx.x < vocabulary) candidates[threadIdx.x] = own_best;
    lowest = kth_best(candidates, min(vocabulary, sample_threads), settings.top_k);
  }
  // The top k count towards top-p's total even if min-p then drops them.
  const float least_scaled = fmaxf(-max_noise_gap, has_top_k ? -INFINITY : min_scaled);
  const bool sums_all = !has_top_k && settings.top_p < 1;
  Key total = 0;
  for_each_below(vocabulary, [&](int i) {
    const Key key = ranking_key(logits[i], i);
    if (sums_all) total += chance(logits[i]);
    if (key >= lowest && scaled(logits[i]) >= least_scaled) candidates[atomicAdd(&found, 1)] = key;
  });
  __syncthreads();
  const int count = found;

  if (has_top_k) {
    lowest = kth_best(candidates, count, settings.top_k);
    for_each_below(count, [&](int i) {
      total += candidates[i] >= lowest ? chance(value_of(candidates[i])) : 0;
    });
  }
  if (settings.top_p < 1) {
    const auto target =
        __double2ull_ru(static_cast<double>(reduce_block(total, Sum())) * settings.top_p);
    lowest = max(lowest, cut_off(candidates, count, max(target, Key{1}),
                                 [&](Key key) { return chance(value_of(key)); }));
  }

  Key winner = 0;
  for_each_below(count, [&](int i) {
    const Key key = candidates[i];
    if (key < lowest || scaled(value_of(key)) < min_scaled) return;
    const float noise = -logf(-logf(draw(settings.seed, settings.position, index_of(key))));
    winner = max(winner, ranking_key(scaled(value_of(key)) + noise, index_of(key)));
  });
  return index_of(reduce_block(winner, Largest()));
}

__global__ __launch_bounds__(sample_threads) void sample_kernel(const SampleJob job) {
  await_inputs();
  const int64_t row = blockIdx.x;
  const int vocabulary = job.logits.width;
  const SampleSettings settings = job.settings[row];
  const float* logits = job.logits[row];
  if (settings.recent_count > 0) {
    float* copy = job.penalized + row * vocabulary;
    for_each_below(vocabulary, [&](int i) { copy[i] = logits[i]; });
    __syncthreads();
    penalize(settings, job.recent + row * Sample::max_recent, copy);
    __syncthreads();
    logits = copy;
  }
  const int token = pick(settings, logits, vocabulary, job.candidates + row * vocabulary);
  if (threadIdx.x == 0) job.out[row] = token;
}

}  // namespace

void run(Context& context, const Sample& op) {
  const size_t items = static_cast<size_t>(op.logits.count) * op.logits.width;
  launch(context, sample_kernel, {dim3(op.logits.count), sample_threads, 256 * sizeof(Key)},
         {view(op.logits), address(op.settings), address(op.recent), address(op.out),
          context.scratch<Key>(ScratchKind::Operand, items),
          context.scratch<float>(ScratchKind::Intermediate, items)});
}

}  // namespace hearth::cuda
