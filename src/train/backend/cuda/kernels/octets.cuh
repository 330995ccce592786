#pragma once

#include <cuda_bf16.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "compute/cuda/kernels/common.cuh"
#include "train/backend/cuda/kernels.h"

// Kernels that memory bounds take a row eight items at a time, and compute in float32.

#define HEARTH_UNROLL _Pragma("unroll")

namespace hearth::train::gpu {

using cuda::await_inputs;
using cuda::lane_index;
using cuda::launch;
using cuda::reduce_lanes;
using cuda::ScratchKind;
using cuda::Sum;
using cuda::warp_index;
using cuda::warp_size;
using Bf16 = __nv_bfloat16;

constexpr int octet = 8;
constexpr int block_threads = 256;
constexpr int block_warps = block_threads / warp_size;
constexpr float log2_e = 1.44269504089F;

template <class T>
HEARTH_DEVICE T* row_of(const Matrix& x, int64_t row = 0) {
  T* start = reinterpret_cast<T*>(x.address) + row * x.stride;
  __builtin_assume(__isGlobal(start));
  return start;
}

HEARTH_DEVICE unsigned pack_pair(float low, float high) {
  const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
  return *reinterpret_cast<const unsigned*>(&pair);
}

HEARTH_DEVICE float2 unpack_pair(unsigned pair) {
  return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)};
}

HEARTH_DEVICE float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

struct Octet {
  float items[octet];

  HEARTH_DEVICE float& operator[](int i) { return items[i]; }
  HEARTH_DEVICE float operator[](int i) const { return items[i]; }
};

template <class Function, class... Octets>
HEARTH_DEVICE Octet each(Function function, const Octets&... arguments) {
  Octet result;
  HEARTH_UNROLL for (int i = 0; i < octet; ++i) result[i] = function(arguments[i]...);
  return result;
}

HEARTH_DEVICE Octet operator*(float gain, const Octet& x) {
  return each([=](float item) { return gain * item; }, x);
}

HEARTH_DEVICE Octet operator*(const Octet& a, const Octet& b) {
  return each([](float x, float y) { return x * y; }, a, b);
}

HEARTH_DEVICE Octet operator+(const Octet& a, const Octet& b) {
  return each(Sum(), a, b);
}

HEARTH_DEVICE float dot(const Octet& a, const Octet& b) {
  float sum = 0;
  HEARTH_UNROLL for (int i = 0; i < octet; ++i) sum += a[i] * b[i];
  return sum;
}

/// As it lies in memory, which takes half the registers in bfloat16.
template <class T>
struct alignas(16) Stored {
  uint4 words[sizeof(T) / 2];

  HEARTH_DEVICE Octet open() const {
    const auto* word = reinterpret_cast<const unsigned*>(words);
    Octet x;
    HEARTH_UNROLL for (int i = 0; i < octet; ++i) {
      if constexpr (sizeof(T) == 2) {
        x[i] = i % 2 == 0 ? unpack_pair(word[i / 2]).x : unpack_pair(word[i / 2]).y;
      } else {
        x[i] = __uint_as_float(word[i]);
      }
    }
    return x;
  }
};

/// Zeros unless it is `wanted`.
template <class T>
HEARTH_DEVICE Stored<T> fetch(const T* from, bool wanted = true) {
  return wanted ? *reinterpret_cast<const Stored<T>*>(from) : Stored<T>{};
}

template <class T>
HEARTH_DEVICE Octet load(const T* from, bool wanted = true) {
  return fetch(from, wanted).open();
}

HEARTH_DEVICE void store(float* to, const Octet& x) {
  reinterpret_cast<float4*>(to)[0] = {x[0], x[1], x[2], x[3]};
  reinterpret_cast<float4*>(to)[1] = {x[4], x[5], x[6], x[7]};
}

HEARTH_DEVICE void store(Bf16* to, const Octet& x) {
  *reinterpret_cast<uint4*>(to) = {pack_pair(x[0], x[1]), pack_pair(x[2], x[3]),
                                   pack_pair(x[4], x[5]), pack_pair(x[6], x[7])};
}

/// The octet of a matrix that is this thread's, when each thread has one.
struct Place {
  HEARTH_DEVICE explicit Place(const Matrix& x) {
    const unsigned own = blockIdx.x * block_threads + threadIdx.x;
    const unsigned in_row = x.columns / octet;
    row = own / in_row;
    column = own % in_row * octet;
    exists = row < x.rows;
  }

  template <class T>
  HEARTH_DEVICE T* in(const Matrix& x) const {
    return row_of<T>(x, row) + column;
  }

  int row, column;
  bool exists;
};

inline cuda::LaunchShape thread_an_octet(const Matrix& x) {
  return {dim3(divide_up(x.size() / octet, block_threads)), block_threads};
}

inline cuda::LaunchShape warp_a_row(int rows) {
  return {dim3(divide_up(rows, block_warps)), block_threads};
}

HEARTH_DEVICE int warp_number() {
  return blockIdx.x * block_warps + warp_index();
}

/// The form of a kernel template for the type of a matrix's items.
#define HEARTH_FOR_TYPE(matrix, kernel, ...)                          \
  ((matrix).item_bytes == 2 ? kernel<Bf16 __VA_OPT__(, ) __VA_ARGS__> \
                            : kernel<float __VA_OPT__(, ) __VA_ARGS__>)

}  // namespace hearth::train::gpu
