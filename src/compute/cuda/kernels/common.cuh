#pragma once

#include <cuda_fp16.h>

#include <cfloat>
#include <cmath>

#include "compute/cuda/runtime.h"

// What all kernels share: their views of the seam's types, reductions, and the few instructions
// that differ between generations.

#define HEARTH_DEVICE __device__ __forceinline__

namespace hearth::cuda {

constexpr int warp_size = 32;
constexpr unsigned all_lanes = 0xFFFFFFFF;

struct RowsView {
  float* data = nullptr;
  int count = 0;
  int width = 0;
  int stride = 0;

  HEARTH_DEVICE float* operator[](int64_t row) const { return data + row * stride; }
};

inline RowsView view(const Rows& rows) {
  return {address(rows.data), rows.count, rows.width, rows.stride};
}

/// Packed rows of scratch, each padded to four floats.
inline RowsView scratch_rows(Context& context, ScratchKind kind, int count, int width) {
  const int stride = round_up(width, 4);
  return {context.scratch<float>(kind, static_cast<size_t>(count) * stride), count, width, stride};
}

struct NormView {
  const float* scale = nullptr;
  const float* bias = nullptr;
  float epsilon = 0;
  bool subtract_mean = false;
};

inline NormView view(const Norm& norm) {
  return {address(norm.scale), address(norm.bias), norm.epsilon, norm.subtract_mean};
}

HEARTH_DEVICE int lane_index() {
  return threadIdx.x % warp_size;
}

HEARTH_DEVICE int warp_index() {
  return threadIdx.x / warp_size;
}

/// The same. By the shuffle, the compiler knows that a branch on it keeps a warp together.
/// Otherwise it takes the shuffles in that branch strictly one at a time.
HEARTH_DEVICE int uniform_warp_index() {
  return __shfl_sync(all_lanes, warp_index(), 0);
}

/// Waits until the kernel before this one has finished. The next one may not start yet.
HEARTH_DEVICE void await_last_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Lets the next kernel start, once each block has had a thread say so, or has ended. That kernel
/// may at once read what is older than this one. So the wait comes first, unless the last kernel's
/// results are for this one alone.
HEARTH_DEVICE void start_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

HEARTH_DEVICE void await_inputs() {
  await_last_kernel();
  start_next_kernel();
}

HEARTH_DEVICE void prefetch(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

/// One thread's request for many bytes. Older cards start no kernel early, and would gain nothing.
HEARTH_DEVICE void prefetch_range(const void* global, int bytes) {
#if __CUDA_ARCH__ >= 900
  const auto first = reinterpret_cast<uintptr_t>(global);
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first / 16 * 16),
               "r"(round_up(bytes, 16)));
#endif
}

/// A block's request for `count` floats, unless they are absent.
HEARTH_DEVICE void prefetch_floats(const float* items, int count) {
  if (items != nullptr && threadIdx.x == 0) prefetch_range(items, sizeof(float) * count);
}

HEARTH_DEVICE unsigned shared_address(const void* at) {
  return static_cast<unsigned>(__cvta_generic_to_shared(at));
}

/// Starts to copy 16 aligned bytes to shared memory. Before sm_80 it also finishes.
HEARTH_DEVICE void start_copy(void* shared, const void* global) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared)),
               "l"(global)
               : "memory");
#else
  *static_cast<uint4*>(shared) = *static_cast<const uint4*>(global);
#endif
}

/// Without a branch, which would keep the compiler from sharing addresses among copies.
HEARTH_DEVICE void start_copy_if(bool condition, void* shared, const void* global) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "{.reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16;}" ::"r"(
          shared_address(shared)),
      "l"(global), "r"(static_cast<int>(condition))
      : "memory");
#else
  if (condition) start_copy(shared, global);
#endif
}

HEARTH_DEVICE void end_copy_group() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits for this thread's copies, but for its last Pending groups.
template <int Pending>
HEARTH_DEVICE void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

struct Sum {
  template <class T>
  HEARTH_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

/// NaN is passed over.
struct Largest {
  template <class T>
  HEARTH_DEVICE T operator()(T a, T b) const {
    return max(a, b);
  }
};

/// Over each run of `lanes` lanes, a power of two. Every lane of a run gets the same bits.
template <class T, class Combine>
HEARTH_DEVICE T reduce_lanes(T x, Combine combine, int lanes = warp_size) {
#pragma unroll
  for (int distance = warp_size / 2; distance > 0; distance /= 2) {
    if (distance < lanes) x = combine(x, __shfl_xor_sync(all_lanes, x, distance));
  }
  return x;
}

/// Sums each of some items over the lanes whose numbers differ only in the bits from Top down to
/// Bottom. A lane gets one total, that of the item which the highest of those bits number. Lanes
/// trade the items that they do not keep, so a total has the bits that it would have alone.
template <int Top, int Bottom = 1, int Count>
HEARTH_DEVICE float sum_items_over_lanes(float (&items)[Count]) {
  int half = Count / 2;
#pragma unroll
  for (int distance = Top; distance >= Bottom; distance /= 2, half /= 2) {
    const bool is_upper = (threadIdx.x & distance) != 0;
#pragma unroll
    for (int i = 0; i < max(half, 1); ++i) {
      const float lower = items[i], upper = items[i + half];
      items[i] = (is_upper ? upper : lower) +
                 __shfl_xor_sync(all_lanes, is_upper ? lower : upper, distance);
    }
  }
  return items[0];
}

HEARTH_DEVICE int largest_in_warp(int x) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(all_lanes, x);
#else
  return reduce_lanes(x, Largest());
#endif
}

template <class T, class Combine>
HEARTH_DEVICE T reduce_block(T x, Combine combine) {
  __shared__ T of_warp[warp_size];
  x = reduce_lanes(x, combine);
  __syncthreads();  // an earlier call may still be reading
  if (lane_index() == 0) of_warp[warp_index()] = x;
  __syncthreads();
  x = of_warp[0];
  for (int warp = 1; warp < blockDim.x / warp_size; ++warp) x = combine(x, of_warp[warp]);
  return x;
}

/// The first index after `first` for which belongs() is false, or `end`. It is true for a run, and
/// never again. A whole warp searches.
template <class Belongs>
HEARTH_DEVICE int end_of_run(int first, int end, Belongs belongs) {
  while (first + 1 < end) {
    const int step = divide_up(end - first - 1, warp_size), own = first + (lane_index() + 1) * step;
    first += step * __popc(__ballot_sync(all_lanes, own < end && belongs(own)));
    end = min(end, first + step);
  }
  return end;
}

/// The threads that work on one row together.
struct WholeWarp {
  static constexpr int batch = 2;  // the loads of four that a thread usually needs
  HEARTH_DEVICE static int rank() { return lane_index(); }
  HEARTH_DEVICE static int size() { return warp_size; }
  HEARTH_DEVICE static float sum(float x) { return reduce_lanes(x, Sum()); }
};

struct WholeBlock {
  static constexpr int batch = 4;
  HEARTH_DEVICE static int rank() { return threadIdx.x; }
  HEARTH_DEVICE static int size() { return blockDim.x; }
  HEARTH_DEVICE static float sum(float x) { return reduce_block(x, Sum()); }
};

template <class Combine>
HEARTH_DEVICE float4 item_by_item(float4 a, float4 b, Combine combine) {
  return {combine(a.x, b.x), combine(a.y, b.y), combine(a.z, b.z), combine(a.w, b.w)};
}

HEARTH_DEVICE float4 operator+(float4 a, float4 b) {
  return item_by_item(a, b, Sum());
}

HEARTH_DEVICE float4 operator*(float gain, float4 x) {
  return {gain * x.x, gain * x.y, gain * x.z, gain * x.w};
}

HEARTH_DEVICE float4 add_scaled(float4 sum, float gain, float4 x) {
  return item_by_item(sum, x, [&](float a, float b) { return fmaf(gain, b, a); });
}

HEARTH_DEVICE float dot(float4 a, float4 b, float sum = 0) {
  return fmaf(a.x, b.x, fmaf(a.y, b.y, fmaf(a.z, b.z, fmaf(a.w, b.w, sum))));
}

/// The `x` of the lane whose number differs from this one's in these bits.
HEARTH_DEVICE float4 from_lane_across(float4 x, int bits) {
  return item_by_item(x, x,
                      [&](float item, float) { return __shfl_xor_sync(all_lanes, item, bits); });
}

/// Items `first` to `first + 3` of a row, with zeros past its end.
HEARTH_DEVICE float4 load_four(const float* row, int first, int width) {
  const float* at = row + first;
  if (first + 4 <= width && reinterpret_cast<uintptr_t>(at) % sizeof(float4) == 0)
    return *reinterpret_cast<const float4*>(at);
  const auto item = [&](int i) { return first + i < width ? at[i] : 0.0F; };
  return {item(0), item(1), item(2), item(3)};
}

/// Fours that lie `step` items apart, a multiple of four. Where the row allows it there is no
/// branch among the loads, so all are in flight at once.
template <int Count>
HEARTH_DEVICE void load_fours(const float* row, int first, int step, int width,
                              float4 (&out)[Count]) {
  if ((reinterpret_cast<uintptr_t>(row + first) / sizeof(float) | width) % 4 == 0) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const int at = first + i * step;
      out[i] = at < width ? *reinterpret_cast<const float4*>(row + at) : float4{};
    }
    return;
  }
#pragma unroll
  for (int i = 0; i < Count; ++i) out[i] = load_four(row, first + i * step, width);
}

/// Leaves out what is past the row's end.
HEARTH_DEVICE void store_four(float* row, int first, int width, float4 x) {
  float* at = row + first;
  if (first + 4 <= width && reinterpret_cast<uintptr_t>(at) % sizeof(float4) == 0) {
    *reinterpret_cast<float4*>(at) = x;
    return;
  }
  const float items[] = {x.x, x.y, x.z, x.w};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (first + i < width) at[i] = items[i];
  }
}

/// A row of activations as its norm leaves it.
class NormedRow {
 public:
  NormedRow() = default;

  /// Every thread of the team must make this call.
  template <class Team>
  HEARTH_DEVICE NormedRow(Team, const NormView& norm, const float* x, int width)
      : x_(x), width_(width) {
    if (norm.scale == nullptr) return;
    if (norm.subtract_mean) mean_ = mean_of<Team>([](float item) { return item; });
    const float variance =
        mean_of<Team>([&](float item) { return (item - mean_) * (item - mean_); });
    gain_ = 1 / sqrtf(variance + norm.epsilon);
  }

  HEARTH_DEVICE float one(const NormView& norm, int i) const {
    if (norm.scale == nullptr) return x_[i];
    return apply(x_[i], norm.scale[i], norm.bias != nullptr ? norm.bias[i] : 0);
  }

  /// See load_fours().
  template <int Count>
  HEARTH_DEVICE void fours(const NormView& norm, int first, int step, float4 (&out)[Count]) const {
    load_fours(x_, first, step, width_, out);
    if (norm.scale == nullptr) return;
    float4 scales[Count];
    load_fours(norm.scale, first, step, width_, scales);
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const float4 bias =
          norm.bias != nullptr ? load_four(norm.bias, first + i * step, width_) : float4{};
      const float4 x = out[i], scale = scales[i];
      out[i] = {apply(x.x, scale.x, bias.x), apply(x.y, scale.y, bias.y),
                apply(x.z, scale.z, bias.z), apply(x.w, scale.w, bias.w)};
    }
  }

  HEARTH_DEVICE float4 four(const NormView& norm, int first) const {
    float4 out[1];
    fours(norm, first, 0, out);
    return out[0];
  }

 private:
  HEARTH_DEVICE float apply(float x, float scale, float bias) const {
    return fmaf((x - mean_) * gain_, scale, bias);
  }

  template <class Team, class Term>
  HEARTH_DEVICE float mean_of(Term term) const {
    float sum = 0;
    constexpr int batch = Team::batch;
    const int step = 4 * Team::size();
    for (int first = 4 * Team::rank(); first < width_; first += batch * step) {
      float4 loaded[batch];
      load_fours(x_, first, step, width_, loaded);
#pragma unroll
      for (int i = 0; i < 4 * batch; ++i) {
        const float4 x = loaded[i / 4];
        const float items[] = {x.x, x.y, x.z, x.w};
        sum += first + i / 4 * step + i % 4 < width_ ? term(items[i % 4]) : 0;
      }
    }
    return Team::sum(sum) / static_cast<float>(width_);
  }

  const float* x_ = nullptr;
  int width_ = 0;
  float mean_ = 0;
  float gain_ = 1;
};

/// Integers in the order of floats that are not NaN.
HEARTH_DEVICE int in_order(float x) {
  const int bits = __float_as_int(x + 0.0F);  // -0 becomes 0
  return bits < 0 ? bits ^ INT32_MAX : bits;
}

/// As integers, magnitudes keep their order, and NaN is above all.
HEARTH_DEVICE int magnitude_bits(float x) {
  return __float_as_int(x) & INT32_MAX;
}

HEARTH_DEVICE int magnitude_bits(float4 x) {
  return max(max(magnitude_bits(x.x), magnitude_bits(x.y)),
             max(magnitude_bits(x.z), magnitude_bits(x.w)));
}

/// A finite number stays finite, and one that is not becomes NaN.
HEARTH_DEVICE __half to_half_saturating(float x) {
  constexpr float largest = 65504;
  return __float2half_rn(fmaf(x, 0, fminf(fmaxf(x, -largest), largest)));
}

HEARTH_DEVICE unsigned pack_halves(float low, float high) {
  const __half2 pair = __floats2half2_rn(low, high);
  return reinterpret_cast<const unsigned&>(pair);
}

HEARTH_DEVICE uint2 pack_halves(float4 x) {
  return {pack_halves(x.x, x.y), pack_halves(x.z, x.w)};
}

HEARTH_DEVICE float sigmoid(float x) {
  return __fdividef(1, 1 + __expf(-x));
}

HEARTH_DEVICE float activate(Activation activation, float x) {
  if (activation == Activation::None) return x;
  // 1 + tanh(y) = 2 sigmoid(2 y), and this is 2 sqrt(2 / pi).
  constexpr float gelu_gain = 1.59576912F;
  const float slope = activation == Activation::GeluTanh
                          ? fmaf(gelu_gain * 0.044715F * x, x, gelu_gain)
                      : activation == Activation::ClampedSwiglu ? 1.702F
                                                                : 1.0F;
  return x * sigmoid(slope * x);
}

HEARTH_DEVICE float gated(Activation activation, float gate, float partner) {
  if (activation == Activation::ClampedSwiglu || activation == Activation::ClampedSilu) {
    // By comparisons, which keep NaN.
    const float limit = activation == Activation::ClampedSilu ? silu_limit : swiglu_limit;
    if (gate > limit) gate = limit;
    if (fabsf(partner) > limit) partner = copysignf(limit, partner);
    if (activation == Activation::ClampedSwiglu) partner += 1;
  }
  return activate(activation, gate) * partner;
}

template <class T>
HEARTH_DEVICE T* dynamic_shared() {
  extern __shared__ __align__(128) uint4 dynamic_shared_memory[];
  return reinterpret_cast<T*>(dynamic_shared_memory);
}

}  // namespace hearth::cuda
