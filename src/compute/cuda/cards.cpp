#include "compute/cuda/cards.h"

#include <algorithm>

#include "base/error.h"
#include "compute/cuda/requirements.h"

namespace hearth::cuda {
namespace {

int kernels_generation(const cudaDeviceProp& card) {
  cudaFuncAttributes kernel{};
  const cudaError_t status = cudaFuncGetAttributes(&kernel, some_kernel());
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion) {
    fail("this build has no kernels for the {}; run scripts/build -DHEARTH_CUDA_ARCHITECTURES={}{}",
         card.name, card.major, card.minor);
  }
  check(status, "loading the kernels");
  return kernel.ptxVersion;
}

/// The kernels for RTX cards keep to those cards' limits, so that a larger card can test them.
size_t dynamic_shared_bytes(const cudaDeviceProp& card, int generation) {
  constexpr size_t static_bytes = 2 << 10;
  size_t bytes = card.sharedMemPerBlockOptin;
  if (generation == 86 || generation == 89) bytes = std::min<size_t>(bytes, 99 << 10);
  if (generation == oldest_generation) bytes = 64 << 10;
  return bytes - static_bytes;
}

}  // namespace

int count_cards() {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "asking for the driver's version");
  require_driver(driver, CUDART_VERSION);
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaErrorNoDevice) check(status, "being counted");
  require_card(0, status == cudaSuccess ? count : 0);
  return count;
}

cudaDeviceProp choose_card(int number) {
  require_card(number, count_cards());
  cudaDeviceProp card{};
  check(cudaGetDeviceProperties(&card, number), "describing itself");
  require_generation(card.name, 10 * card.major + card.minor);
  check(cudaSetDevice(number), "starting");
  return card;
}

void fit_to_card(Context& context, const cudaDeviceProp& card) {
  context.multiprocessors = card.multiProcessorCount;
  context.generation = kernels_generation(card);
  context.shared_bytes = dynamic_shared_bytes(card, context.generation);
}

}  // namespace hearth::cuda
