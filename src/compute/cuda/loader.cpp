#include "compute/cuda/loader.h"

#include <algorithm>

#include "base/file.h"

namespace hearth::cuda {
namespace {

constexpr size_t stage_bytes = 32 << 20;
constexpr size_t task_bytes = 1 << 20;

/// Copies bytes from `first` on of a tensor's matrices, taken as one run.
void gather_bytes(const Tensor& tensor, size_t first, std::span<std::byte> to) {
  const size_t matrix_bytes = tensor.row_bytes() * tensor.shape.rows;
  while (!to.empty()) {
    const auto rest = tensor.matrices[first / matrix_bytes].bytes().subspan(first % matrix_bytes);
    const size_t count = std::min(rest.size(), to.size());
    std::ranges::copy(rest.first(count), to.begin());
    to = to.subspan(count);
    first += count;
  }
}

}  // namespace

Loader::Stage::Stage() {
  void* pinned = nullptr;
  check(cudaEventCreateWithFlags(&emptied, cudaEventDisableTiming), "preparing to load");
  check(cudaMallocHost(&pinned, stage_bytes), "pinning main memory");
  memory = static_cast<std::byte*>(pinned);
}

Loader::Stage::~Stage() {
  cudaEventSynchronize(emptied);
  cudaEventDestroy(emptied);
  cudaFreeHost(memory);
}

Loader::Loader(cudaStream_t stream, int threads) : stream_(stream), pool_(threads) {}

std::unique_ptr<GpuWeight> Loader::load(const Tensor& tensor) {
  auto weight = std::make_unique<GpuWeight>(tensor);
  for (size_t done = 0; done < tensor.bytes(); done += stage_bytes) {
    const Stage& stage = stages_[turn_ ^= 1];
    const std::span<std::byte> part(stage.memory, std::min(stage_bytes, tensor.bytes() - done));
    check(cudaEventSynchronize(stage.emptied), "loading weights");
    pool_.for_each(static_cast<int>(divide_up(part.size(), task_bytes)), [&](int task) {
      const size_t first = task * task_bytes;
      gather_bytes(tensor, done + first,
                   part.subspan(first, std::min(task_bytes, part.size() - first)));
    });
    check(cudaMemcpyAsync(weight->memory.data() + done, part.data(), part.size(),
                          cudaMemcpyHostToDevice, stream_),
          "loading weights");
    check(cudaEventRecord(stage.emptied, stream_), "loading weights");
  }
  for (const Region& matrix : tensor.matrices) {
    if (matrix.file() != nullptr) matrix.file()->release(matrix.bytes());
  }
  return weight;
}

}  // namespace hearth::cuda
