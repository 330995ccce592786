#pragma once

#include "compute/cuda/kernels/common.cuh"

// Products of float16 on tensor cores, summed in float32: a warp multiplies 16 rows by 8 columns
// over a depth of 16. Operands lie in shared memory, in rows of `stride` items.

namespace hearth::cuda {

/// Added to a row's length, so that the eight rows of one load fall in different banks.
constexpr int row_padding = 8;

struct RowFragment {
  unsigned words[4];
};

struct ColumnFragment {
  unsigned words[2];
};

/// Item i is at row lane / 4 + 8 (i / 2) and column 2 (lane % 4) + i % 2.
struct SumFragment {
  float items[4];
};

HEARTH_DEVICE unsigned shared_address(const __half* at) {
  return static_cast<unsigned>(__cvta_generic_to_shared(at));
}

/// From [row][depth].
HEARTH_DEVICE RowFragment load_rows(const __half* tile, int stride) {
  RowFragment f;
  const __half* own = tile + lane_index() % 16 * stride + lane_index() / 16 * 8;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(f.words[0]), "=r"(f.words[1]), "=r"(f.words[2]), "=r"(f.words[3])
               : "r"(shared_address(own))
               : "memory");
  return f;
}

/// From [column][depth].
HEARTH_DEVICE ColumnFragment load_columns(const __half* tile, int stride) {
  ColumnFragment f;
  const __half* own = tile + lane_index() % 8 * stride + lane_index() / 8 % 2 * 8;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(f.words[0]), "=r"(f.words[1])
               : "r"(shared_address(own))
               : "memory");
  return f;
}

/// From [depth][column].
HEARTH_DEVICE ColumnFragment load_columns_transposed(const __half* tile, int stride) {
  ColumnFragment f;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
               : "=r"(f.words[0]), "=r"(f.words[1])
               : "r"(shared_address(tile + lane_index() % 16 * stride))
               : "memory");
  return f;
}

HEARTH_DEVICE void multiply_add(SumFragment& sum, const RowFragment& a, const ColumnFragment& b) {
  float(&c)[4] = sum.items;
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b.words[0]),
        "r"(b.words[1]));
#else
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
        "{%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a.words[2 * half]), "r"(a.words[2 * half + 1]), "r"(b.words[half]));
  }
#endif
}

/// To [row][column], of which only the first `rows` are written. Both are aligned to two floats.
HEARTH_DEVICE void store_sums(const SumFragment& sum, float* tile, int64_t stride, int rows = 16) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = lane_index() / 4 + 8 * half;
    if (row >= rows) continue;
    *reinterpret_cast<float2*>(tile + row * stride + lane_index() % 4 * 2) = {
        sum.items[2 * half], sum.items[2 * half + 1]};
  }
}

}  // namespace hearth::cuda
