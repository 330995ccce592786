#pragma once

#include <array>

#include "compute/cuda/kernels/common.cuh"

// A block's way to stream runs of bytes through a few slots of shared memory. From sm_90 on, one
// thread hands each run to the copy engine, which leaves the load units free. Before that all
// threads copy it, and before sm_80 they also wait for it, so there one slot is all that helps.
//
// The runs are not needed again, so the copy engine has them leave the second-level cache first.
// What then stays there from layer to layer is the kernels' code and their small inputs.

namespace hearth::cuda {

struct ByteRun {
  template <class T>
  HEARTH_DEVICE static ByteRun of(const T& object) {
    return {reinterpret_cast<const uint8_t*>(&object), sizeof(T)};
  }

  const uint8_t* first;
  int count;
};

struct RingShape {
  static constexpr int most_slots = 8;
  /// A run lies as far past a multiple of this in its slot as in memory.
  static constexpr int line = 128;

  static int useful_slots(const Context& context) {
    return context.copies_asynchronously() ? most_slots : 1;
  }
  static constexpr int slot_bytes_for(int run_bytes) { return round_up(run_bytes, line) + line; }

  /// The first line holds a barrier for each slot.
  constexpr int bytes() const { return line + slots * slot_bytes; }

  int slots;
  int slot_bytes;
};

/// All of a block's threads make every call. `run_of` gives an array of the runs that go into a
/// slot together, one after another, for the turn of some number.
class Ring {
 public:
  HEARTH_DEVICE Ring(const RingShape& shape, uint8_t* memory, int runs)
      : shape_(shape), memory_(memory), runs_(runs) {}

  /// Asks for the first runs of some slots. When all have been filled, the block must meet a
  /// barrier before it takes one.
  template <class RunOf>
  HEARTH_DEVICE void fill(int first, int end, RunOf run_of) const {
#if __CUDA_ARCH__ >= 900
    const bool has_slot = threadIdx.x >= first && threadIdx.x < min(runs_, end);
    if (has_slot) {
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier(threadIdx.x)) : "memory");
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }
    __syncwarp();  // the warp issues both instructions for its lanes, one lane after another
    if (has_slot) request(threadIdx.x, run_of(threadIdx.x));
#else
    for (int i = first; i < end; ++i) {
      if (i < runs_) request(i, run_of(i));
      end_copy_group();
    }
#endif
  }

  /// Waits for the next run, and returns its slot.
  HEARTH_DEVICE const uint8_t* take() const {
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(barrier(turn_)),
        "r"(lap_ & 1)
        : "memory");
#else
    await_all_but<RingShape::most_slots - 1>(shape_.slots - 1);
    __syncthreads();
#endif
    return slot(turn_);
  }

  template <class RunOf>
  HEARTH_DEVICE void release(RunOf run_of) {
    const int next = (lap_ + 1) * shape_.slots + turn_;
    if (next < runs_) {
      __syncthreads();
      if (is_copier()) request(turn_, run_of(next));
    }
#if __CUDA_ARCH__ < 900
    end_copy_group();
#endif
    if (++turn_ < shape_.slots) return;
    turn_ = 0;
    ++lap_;
  }

  /// After the last run, if the memory is to serve again.
  HEARTH_DEVICE void close() const {
    __syncthreads();
#if __CUDA_ARCH__ >= 900
    if (threadIdx.x < min(runs_, shape_.slots))
      asm volatile("mbarrier.inval.shared::cta.b64 [%0];" ::"r"(barrier(threadIdx.x)) : "memory");
#endif
  }

 private:
  HEARTH_DEVICE uint8_t* slot(int index) const {
    return memory_ + RingShape::line + index * shape_.slot_bytes;
  }

#if __CUDA_ARCH__ >= 900
  HEARTH_DEVICE static bool is_copier() { return threadIdx.x == 0; }
  HEARTH_DEVICE unsigned barrier(int index) const {
    return shared_address(memory_) + sizeof(uint64_t) * index;
  }
#else
  HEARTH_DEVICE static bool is_copier() { return true; }

  template <int Most>
  HEARTH_DEVICE static void await_all_but(int groups) {
    if constexpr (Most > 0) {
      if (groups < Most) return await_all_but<Most - 1>(groups);
    }
    await_copies<Most>();
  }
#endif

  template <size_t Count>
  HEARTH_DEVICE void request(int index, const std::array<ByteRun, Count>& runs) const {
    uint8_t* to = slot(index);
    for (const ByteRun& run : runs) {
      const int lead = reinterpret_cast<uintptr_t>(run.first) % RingShape::line;
      const int bytes = (lead + run.count + 15) & ~15;
      const uint8_t* from = run.first - lead;
#if __CUDA_ARCH__ >= 900
      asm volatile(
          "{ .reg .b64 policy;\n"
          "createpolicy.fractional.L2::evict_first.b64 policy;\n"
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
          "[%0], [%1], %2, [%3], policy; }" ::"r"(shared_address(to)),
          "l"(from), "r"(bytes), "r"(barrier(index))
          : "memory");
#else
#pragma unroll 4
      for (int i = 16 * threadIdx.x; i < bytes; i += 16 * blockDim.x) start_copy(to + i, from + i);
#endif
      to += bytes;
    }
#if __CUDA_ARCH__ >= 900
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier(index)),
                 "r"(static_cast<int>(to - slot(index)))
                 : "memory");
#endif
  }

  const RingShape& shape_;
  uint8_t* memory_;
  int runs_;
  int turn_ = 0;
  int lap_ = 0;
};

}  // namespace hearth::cuda
