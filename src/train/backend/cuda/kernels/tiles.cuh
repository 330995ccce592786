#pragma once

#include "train/backend/cuda/kernels/hopper.cuh"

// Products of bfloat16 tiles on tensor cores, by Hopper's instructions or else by Ampere's. A block
// computes 128 rows, 16 a warp. Item i of a thread's sums is in its row (i / 2 % 2) and in column
// column_of_sum(i), on both.

namespace hearth::train::gpu {

constexpr int block_rows = 128;

/// The same in a whole warp, and known to be so.
HEARTH_DEVICE int group_first_row() {
  return __shfl_sync(cuda::all_lanes, threadIdx.x / group_threads, 0) * 64;
}

HEARTH_DEVICE int row_of_sum(int i) {
  return warp_index() * 16 + lane_index() / 4 + i / 2 % 2 * 8;
}

HEARTH_DEVICE int column_of_sum(int i) {
  return i / 4 * 8 + lane_index() % 4 * 2 + i % 2;
}

/// In shared memory: slabs of 64 columns, in which row r has its 16-byte pieces in the order ^ r
/// % 8.
template <int Rows, int Columns>
struct Tile {
  static constexpr int slab_bytes = Rows * 128;
  static constexpr int bytes = Rows * Columns * sizeof(Bf16);

  /// Of a column in row 0, or as the tensor cores count.
  static constexpr int offset(int column) { return column / 64 * slab_bytes + column % 64 * 2; }
  HEARTH_DEVICE unsigned at(int row, int column) const {
    return address + row * 128 + (offset(column) ^ row % 8 * 16);
  }

  template <class T>
  HEARTH_DEVICE T read(int row, int column) const {
    return *static_cast<const T*>(__cvta_shared_to_generic(at(row, column)));
  }

  unsigned address;
};

HEARTH_DEVICE unsigned tile_memory() {
  extern __shared__ __align__(1024) uint4 aligned_for_swizzling[];
  return cuda::shared_address(aligned_for_swizzling);
}

/// Sums as the left factor of another product.
template <int Count>
HEARTH_DEVICE void pack(const float (&sums)[Count], unsigned (&pairs)[Count / 2]) {
  HEARTH_UNROLL for (int i = 0; i < Count / 2; ++i) pairs[i] =
      pack_pair(sums[2 * i], sums[2 * i + 1]);
}

/// From the pairs that four lanes have of 32 columns of their row `half`, a whole octet for each.
HEARTH_DEVICE uint4 gather_octet(const unsigned* pairs, int half) {
  unsigned words[] = {pairs[half], pairs[2 + half], pairs[4 + half], pairs[6 + half]};
  const auto trade = [&](int low, int bit) {
    const bool upper = lane_index() & bit;
    const unsigned got =
        __shfl_xor_sync(cuda::all_lanes, upper ? words[low] : words[low + bit], bit);
    words[low] = upper ? got : words[low];
    words[low + bit] = upper ? words[low + bit] : got;
  };
  trade(0, 1), trade(2, 1), trade(0, 2), trade(1, 2);
  return {words[0], words[1], words[2], words[3]};
}

/// Without a branch, into which the compiler would move all the work that leads to `x`.
HEARTH_DEVICE void store_if(bool condition, void* to, uint4 x) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %5, 0; @p st.global.v4.b32 [%0], {%1, %2, %3, %4}; }" ::"l"(
          to),
      "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w), "r"(int{condition}));
}

/// Writes the block's rows below `rows`, times a gain for each of the thread's two.
template <int Count>
HEARTH_DEVICE void store_sums(const Matrix& to, int first_row, int first_column, int rows,
                              const float (&sums)[Count], float gain, float second_gain) {
  unsigned pairs[Count / 2];
  HEARTH_UNROLL for (int i = 0; i < Count / 2; ++i) {
    const float own_gain = i % 2 == 0 ? gain : second_gain;
    pairs[i] = pack_pair(own_gain * sums[2 * i], own_gain * sums[2 * i + 1]);
  }
  HEARTH_UNROLL for (int half = 0; half < 2; ++half) {
    const int row = row_of_sum(2 * half);
    auto* octets = reinterpret_cast<uint4*>(row_of<Bf16>(to, first_row + row) + first_column);
    HEARTH_UNROLL for (int i = 0; i < Count / 16; ++i) {
      store_if(row < rows, octets + 4 * i + lane_index() % 4, gather_octet(pairs + 8 * i, half));
    }
  }
}

#ifdef HEARTH_HOPPER

/// Starts sums = a b^T.
template <int Rows, int Depth>
HEARTH_DEVICE void start_dots(float (&sums)[Rows / 2], Tile<block_rows, Depth> a,
                              Tile<Rows, Depth> b) {
  const uint64_t left = descriptor(a.address + group_first_row() * 128, 16);
  const uint64_t right = descriptor(b.address, 16);
  begin_products();
  HEARTH_UNROLL for (int k = 0; k < Depth; k += 16)
      start_product<false>(sums, advanced(left, a.offset(k)), advanced(right, b.offset(k)), k > 0);
  end_products();
}

/// Starts sums += weights b.
template <int Rows, int Columns>
HEARTH_DEVICE void start_adding(float (&sums)[Columns / 2], unsigned (&weights)[Rows / 4],
                                Tile<Rows, Columns> b) {
  const uint64_t right = descriptor(b.address, b.slab_bytes);
  pin(weights);
  begin_products();
  HEARTH_UNROLL for (int k = 0; k < Rows; k += 16)
      start_product(sums, weights + k / 4, advanced(right, k * 128));
  end_products();
}

#elif __CUDA_ARCH__ >= 800

template <int Pending, class... Sums>
HEARTH_DEVICE void await_products(Sums&...) {}

template <class Registers>
HEARTH_DEVICE void pin(Registers&) {}

struct Quad {
  unsigned words[4];
};

HEARTH_DEVICE Quad load_squares(unsigned address) {
  Quad q;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(q.words[0]), "=r"(q.words[1]), "=r"(q.words[2]), "=r"(q.words[3])
               : "r"(address)
               : "memory");
  return q;
}

HEARTH_DEVICE Quad load_squares_transposed(unsigned address) {
  Quad q;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(q.words[0]), "=r"(q.words[1]), "=r"(q.words[2]), "=r"(q.words[3])
               : "r"(address)
               : "memory");
  return q;
}

/// Of 16 by 16 items.
HEARTH_DEVICE void add_product(float* sums, const unsigned* a, const Quad& b) {
  HEARTH_UNROLL for (int i = 0; i < 2; ++i) {
    float* c = sums + 4 * i;
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b.words[2 * i]), "r"(b.words[2 * i + 1]));
  }
}

template <int Rows, int Depth>
HEARTH_DEVICE void start_dots(float (&sums)[Rows / 2], Tile<block_rows, Depth> a,
                              Tile<Rows, Depth> b) {
  const int lane = lane_index();
  HEARTH_UNROLL for (float& sum : sums) sum = 0;
  HEARTH_UNROLL for (int k = 0; k < Depth; k += 16) {
    const Quad left = load_squares(a.at(warp_index() * 16 + lane % 16, k + lane / 16 * 8));
    HEARTH_UNROLL for (int n = 0; n < Rows; n += 16) {
      add_product(sums + n / 2, left.words,
                  load_squares(b.at(n + lane % 8 + lane / 16 * 8, k + lane / 8 % 2 * 8)));
    }
  }
}

template <int Rows, int Columns>
HEARTH_DEVICE void start_adding(float (&sums)[Columns / 2], unsigned (&weights)[Rows / 4],
                                Tile<Rows, Columns> b) {
  const int lane = lane_index();
  HEARTH_UNROLL for (int k = 0; k < Rows; k += 16) {
    HEARTH_UNROLL for (int n = 0; n < Columns; n += 16) {
      add_product(sums + n / 2, weights + k / 4,
                  load_squares_transposed(b.at(k + lane % 16, n + lane / 16 * 8)));
    }
  }
}

#endif

}  // namespace hearth::train::gpu
