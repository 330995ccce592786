#pragma once

#include "train/backend/cuda/kernels/octets.cuh"

// Hopper's own instructions: barriers in shared memory, the copy engine, and products by a group
// of four warps. Kernels that use them have two such groups that compute, and a third that loads.

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define HEARTH_HOPPER
#elif __CUDA_ARCH__ == 900
#error "training's kernels for Hopper must be built for sm_90a"
#endif

namespace hearth::train::gpu {

constexpr int group_threads = 128;
constexpr int computing_threads = 2 * group_threads;
constexpr int hopper_threads = computing_threads + group_threads;
constexpr int box_bytes = box_side * box_side * sizeof(Bf16);

#ifdef HEARTH_HOPPER

/// Moves the loading group's registers to the others, and gives each its part. One thread loads.
template <class Load, class Compute>
HEARTH_DEVICE void divide_roles(Load load, Compute compute) {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();  // after the barriers have been set up
  await_inputs();
  if (threadIdx.x >= computing_threads) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
    if (threadIdx.x == computing_threads) load();
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
    compute();
  }
}

HEARTH_DEVICE void await_barrier(unsigned barrier, unsigned parity) {
  asm volatile(
      "{ .reg .pred done;\n"
      "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
      "@!done bra again; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

/// One use of a place in shared memory that the loader fills and the computing warps empty.
struct Turn {
  int slot;
  unsigned barriers;  // two: full, and empty
  unsigned parity;

  /// For the loader, whose copies must then bring this many bytes.
  HEARTH_DEVICE void claim(int bytes) const {
    await_barrier(barriers + 8, parity ^ 1);
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barriers),
                 "r"(bytes)
                 : "memory");
  }

  HEARTH_DEVICE void copy_box(unsigned to, const CUtensorMap& map, int row, int column) const {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
        "[%0], [%1, {%2, %3}], [%4];" ::"r"(to),
        "l"(&map), "r"(column), "r"(row), "r"(barriers)
        : "memory");
  }

  HEARTH_DEVICE void copy_bytes(unsigned to, const void* from, int bytes) const {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(to),
        "l"(from), "r"(bytes), "r"(barriers)
        : "memory");
  }

  HEARTH_DEVICE void await() const { await_barrier(barriers, parity); }

  HEARTH_DEVICE void release() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barriers + 8) : "memory");
  }
};

/// Each thread goes round the slots by itself.
template <int Slots>
class Rota {
 public:
  static constexpr int bytes = 16 * Slots;

  HEARTH_DEVICE explicit Rota(unsigned barriers) : barriers_(barriers) {
    if (threadIdx.x >= 2 * Slots) return;
    const int arrivals = threadIdx.x % 2 == 0 ? 1 : computing_threads;
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barriers + 8 * threadIdx.x),
                 "r"(arrivals)
                 : "memory");
  }

  HEARTH_DEVICE Turn next() {
    const Turn turn{slot_, barriers_ + 16 * slot_, parity_};
    if (++slot_ == Slots) {
      slot_ = 0;
      parity_ ^= 1;
    }
    return turn;
  }

 private:
  unsigned barriers_;
  int slot_ = 0;
  unsigned parity_ = 0;
};

/// Names rows of 128 swizzled bytes to the tensor cores. `slab_bytes` leads to the next 64 columns.
HEARTH_DEVICE uint64_t descriptor(unsigned address, unsigned slab_bytes) {
  constexpr uint64_t swizzled_by_128 = 1ULL << 62, eight_rows = uint64_t{1024 >> 4} << 32;
  return swizzled_by_128 | eight_rows | ((slab_bytes >> 4 << 16) + ((address & 0x3FFFF) >> 4));
}

/// The same, this many bytes further on.
HEARTH_DEVICE uint64_t advanced(uint64_t descriptor, unsigned bytes) {
  return (descriptor & 0xFFFFFFFF00000000) | (static_cast<unsigned>(descriptor) + (bytes >> 4));
}

// clang-format off
#define HEARTH_NAMES_32 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15" \
  ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define HEARTH_NAMES_64 HEARTH_NAMES_32 \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define HEARTH_NAMES_128 HEARTH_NAMES_64 \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79" \
  ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95" \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107" \
  ", %108, %109, %110, %111" \
  ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123" \
  ", %124, %125, %126, %127"
#define HEARTH_SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define HEARTH_SUMS_16(i) \
  HEARTH_SUMS_4(i), HEARTH_SUMS_4(i + 4), HEARTH_SUMS_4(i + 8), HEARTH_SUMS_4(i + 12)
#define HEARTH_SUMS_32 HEARTH_SUMS_16(0), HEARTH_SUMS_16(16)
#define HEARTH_SUMS_64 HEARTH_SUMS_32, HEARTH_SUMS_16(32), HEARTH_SUMS_16(48)
#define HEARTH_SUMS_128 \
  HEARTH_SUMS_64, HEARTH_SUMS_16(64), HEARTH_SUMS_16(80), HEARTH_SUMS_16(96), HEARTH_SUMS_16(112)
#define HEARTH_WGMMA(columns, count, adds, operands, ...) \
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, " adds ", 0;\n" \
               "wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32.bf16.bf16 " \
               "{" HEARTH_NAMES_##count "}, " operands "; }" : HEARTH_SUMS_##count : __VA_ARGS__)

/// Starts sums (+)= a b^T, for 64 rows of `a` and a depth of 16.
template <bool BTransposed, int Count>
HEARTH_DEVICE void start_product(float (&sums)[Count], uint64_t a, uint64_t b, bool adds) {
#define HEARTH_INPUTS "l"(a), "l"(b), "r"(int{adds}), "n"(int{BTransposed})
  if constexpr (Count == 32) {
    HEARTH_WGMMA(64, 32, "%34", "%32, %33, adds, 1, 1, 0, %35", HEARTH_INPUTS);
  } else if constexpr (Count == 64) {
    HEARTH_WGMMA(128, 64, "%66", "%64, %65, adds, 1, 1, 0, %67", HEARTH_INPUTS);
  } else {
    HEARTH_WGMMA(256, 128, "%130", "%128, %129, adds, 1, 1, 0, %131", HEARTH_INPUTS);
  }
#undef HEARTH_INPUTS
}

/// Starts sums += a b, with `a` in four registers.
template <int Count>
HEARTH_DEVICE void start_product(float (&sums)[Count], const unsigned* a, uint64_t b) {
#define HEARTH_INPUTS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b)
  if constexpr (Count == 32) {
    HEARTH_WGMMA(64, 32, "1", "{%32, %33, %34, %35}, %36, adds, 1, 1, 1", HEARTH_INPUTS);
  } else {
    HEARTH_WGMMA(128, 64, "1", "{%64, %65, %66, %67}, %68, adds, 1, 1, 1", HEARTH_INPUTS);
  }
#undef HEARTH_INPUTS
}
// clang-format on

/// Keeps the compiler from moving work on these registers across this point.
template <int Count>
HEARTH_DEVICE void pin(float (&x)[Count]) {
  HEARTH_UNROLL for (float& item : x) asm volatile("" : "+f"(item)::"memory");
}

template <int Count>
HEARTH_DEVICE void pin(unsigned (&x)[Count]) {
  HEARTH_UNROLL for (unsigned& item : x) asm volatile("" : "+r"(item)::"memory");
}

HEARTH_DEVICE void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

HEARTH_DEVICE void end_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all but the last Pending runs of products, and so for these sums.
template <int Pending, class... Sums>
HEARTH_DEVICE void await_products(Sums&... sums) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
  (pin(sums), ...);
}

#endif

}  // namespace hearth::train::gpu
