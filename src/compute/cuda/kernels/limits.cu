#include <algorithm>

#include "base/stopwatch.h"
#include "compute/cuda/kernels/mma.cuh"
#include "compute/cuda/library.h"

// Kernels that do nothing useful as fast as the hardware allows, for others to be measured against.

namespace hearth::cuda {
namespace {

constexpr int limit_threads = 256;
constexpr int chains = 8;
constexpr int rounds = 1 << 14;

struct LimitJob {
  uint4* memory;
  size_t items;
};

__global__ void stream_kernel(const LimitJob job) {
  await_inputs();
  unsigned checksum = 0;
#pragma unroll 8
  for (size_t i = blockIdx.x * limit_threads + threadIdx.x; i < job.items;
       i += gridDim.x * limit_threads) {
    const uint4 item = job.memory[i];
    checksum += item.x ^ item.y ^ item.z ^ item.w;
  }
  if (checksum == 1) job.memory->x = 0;  // never, but the compiler cannot know
}

template <bool OnTensorCores>
__global__ void spin_kernel(const LimitJob job) {
  await_inputs();
  const uint4 x = *job.memory;
  SumFragment sums[chains];
#pragma unroll
  for (int i = 0; i < 4 * chains; ++i) sums[i / 4].items[i % 4] = static_cast<float>(i);
#pragma unroll 8
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (SumFragment& sum : sums) {
      if (OnTensorCores) multiply_add(sum, {{x.x, x.y, x.z, x.w}}, {{x.x, x.y}});
#pragma unroll
      for (float& item : sum.items)
        item = OnTensorCores ? item : fmaf(item, __uint_as_float(x.x), 1);
    }
  }
  float total = 0;
#pragma unroll
  for (int i = 0; i < 4 * chains; ++i) total += sums[i / 4].items[i % 4];
  if (total == -1) job.memory->x = 0;
}

}  // namespace

HardwareLimits measure_limits(Context& context) {
  constexpr int tries = 3, launches = 4;
  const GpuBuffer memory(size_t{1} << 30);
  check(cudaMemsetAsync(memory.data(), 0x11, memory.size(), context.stream),
        "measuring its limits");
  const LimitJob job{reinterpret_cast<uint4*>(memory.data()), memory.size() / sizeof(uint4)};
  const int blocks = 4 * context.multiprocessors;
  const auto times_a_second = [&](auto queue) {
    double best = 0;
    for (int i = 0; i < tries; ++i) {
      const Stopwatch watch;
      for (int j = 0; j < launches; ++j) queue();
      check(cudaStreamSynchronize(context.stream), "measuring its limits");
      best = std::max(best, launches / watch.seconds());
    }
    return best;
  };
  const auto launches_a_second = [&](void (*kernel)(LimitJob), int count) {
    return times_a_second([&] { launch(context, kernel, {dim3(count), limit_threads}, job); });
  };
  const double sums = 1.0 * blocks * limit_threads * rounds * chains * 4;
  double on_tensor_cores = sums * 16 * launches_a_second(spin_kernel<true>, blocks);
  if (context.library) {  // which may know a faster instruction
    constexpr size_t side = 8192, matrix_bytes = sizeof(float) * side * side;
    std::byte* at = memory.data();
    const DenseMatrix factor{at, DType::F16, side, side};
    const DenseProduct product{
        factor, factor, {at + matrix_bytes, DType::F32, side, side}, at + 2 * matrix_bytes};
    on_tensor_cores = std::max(on_tensor_cores, side * side * side * times_a_second([&] {
                                                  multiply_in_library(context, product);
                                                }));
  }
  return {
      .bytes_read = memory.size() * launches_a_second(stream_kernel, 8 * blocks),
      .multiply_adds_8_bit = on_tensor_cores,  // quantized weights are multiplied in 16 bits too
      .multiply_adds_16_bit = on_tensor_cores,
      .multiply_adds_float = sums * launches_a_second(spin_kernel<false>, blocks),
      .attends_in_16_bits = true};
}

}  // namespace hearth::cuda
