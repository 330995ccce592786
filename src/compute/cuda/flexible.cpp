#include "compute/cuda/flexible.h"

#include <cuda.h>

#include <algorithm>

#include "base/error.h"
#include "compute/cuda/loader.h"

namespace hearth::cuda {
namespace {

/// From the driver that the runtime has opened, so that the module starts without one.
template <class Function>
Function* driver_function(const char* name) {
  void* found = nullptr;
#if CUDART_VERSION >= 12050
  constexpr unsigned version = 12000;
  check(cudaGetDriverEntryPointByVersion(name, &found, version, cudaEnableDefault), "starting");
#else
  check(cudaGetDriverEntryPoint(name, &found, cudaEnableDefault), "starting");
#endif
  if (found == nullptr) fail("the GPU's driver lacks {}; update it", name);
  return reinterpret_cast<Function*>(found);
}

#define HEARTH_DRIVER(name) driver_function<decltype(name)>(#name)

struct Driver {
  decltype(&cuDeviceGetAttribute) attribute = HEARTH_DRIVER(cuDeviceGetAttribute);
  decltype(&cuMemGetAllocationGranularity) granule = HEARTH_DRIVER(cuMemGetAllocationGranularity);
  decltype(&cuMemAddressReserve) reserve = HEARTH_DRIVER(cuMemAddressReserve);
  decltype(&cuMemAddressFree) unreserve = HEARTH_DRIVER(cuMemAddressFree);
  decltype(&cuMemCreate) create = HEARTH_DRIVER(cuMemCreate);
  decltype(&cuMemRelease) release = HEARTH_DRIVER(cuMemRelease);
  decltype(&cuMemMap) map = HEARTH_DRIVER(cuMemMap);
  decltype(&cuMemUnmap) unmap = HEARTH_DRIVER(cuMemUnmap);
  decltype(&cuMemSetAccess) allow = HEARTH_DRIVER(cuMemSetAccess);
};

const Driver& driver() {
  static const Driver functions;
  return functions;
}

// The driver and the runtime number their errors alike.
void check_driver(CUresult status) {
  check(static_cast<cudaError_t>(status), "mapping memory");
}

CUmemAllocationProp memory_of(int card) {
  return {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, card}};
}

class ElasticBuffer final : public GpuBuffer {
 public:
  ElasticBuffer(int card, size_t most, cudaStream_t stream, Transfers& transfers)
      : GpuBuffer(reserve_addresses(padded(most)), padded(most)),
        card_(card),
        stream_(stream),
        transfers_(transfers) {}

  ~ElasticBuffer() override {
    transfers_.forget(*this);
    cudaSetDevice(card_);
    cudaStreamSynchronize(stream_);
    while (ends_.size() > 1) unmap_last_piece();
    driver().unreserve(start(), size());
  }

  void resize(size_t bytes) {
    const size_t needed = padded(bytes);
    if (needed > size()) throw std::logic_error("a buffer cannot outgrow its addresses");
    while (ends_.size() > 1 && ends_[ends_.size() - 2] >= needed) check_driver(unmap_last_piece());
    while (ends_.back() < needed) map_piece(std::min(FlexibleMemory::piece, needed - ends_.back()));
  }

 private:
  static size_t padded(size_t bytes) {
    return round_up(bytes + GpuWeight::slack, FlexibleMemory::granule);
  }

  static std::byte* reserve_addresses(size_t bytes) {
    CUdeviceptr first = 0;
    check_driver(driver().reserve(&first, bytes, FlexibleMemory::granule, 0, 0));
    return std::bit_cast<std::byte*>(first);
  }

  CUdeviceptr start() const { return std::bit_cast<CUdeviceptr>(data()); }

  void map_piece(size_t bytes) {
    const CUmemAllocationProp kind = memory_of(card_);
    CUmemGenericAllocationHandle memory = 0;
    const CUresult created = driver().create(&memory, bytes, &kind, 0);
    if (created == CUDA_ERROR_OUT_OF_MEMORY) fail_for_room(bytes);
    check_driver(created);
    const CUdeviceptr place = start() + ends_.back();
    const CUresult mapped = driver().map(place, bytes, 0, memory, 0);
    driver().release(memory);  // the mapping keeps it
    check_driver(mapped);
    ends_.push_back(ends_.back() + bytes);
    const CUmemAccessDesc access{kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    check_driver(driver().allow(place, bytes, &access, 1));
  }

  CUresult unmap_last_piece() {
    const size_t end = ends_.back();
    ends_.pop_back();
    return driver().unmap(start() + ends_.back(), end - ends_.back());
  }

  int card_;
  cudaStream_t stream_;
  Transfers& transfers_;
  std::vector<size_t> ends_{0};  // of the pieces
};

class PinnedBuffer final : public GpuBuffer {
 public:
  PinnedBuffer(void* on_host, void* on_gpu, size_t bytes, cudaStream_t stream)
      : GpuBuffer(static_cast<std::byte*>(on_gpu), bytes), on_host_(on_host), stream_(stream) {}

  ~PinnedBuffer() override {
    cudaStreamSynchronize(stream_);
    cudaHostUnregister(on_host_);
  }

 private:
  void* on_host_;
  cudaStream_t stream_;
};

class StreamFeed final : public Feed {
 public:
  StreamFeed(cudaStream_t queue, int threads, std::function<void()> enter)
      : queue_(queue), threads_(threads), enter_(std::move(enter)) {}
  ~StreamFeed() override { cudaStreamSynchronize(stream_.get()); }

  void start(std::span<const Transfer> transfers) override {
    enter_();
    std::vector<Transfer> pinned, others;
    for (const Transfer& transfer : transfers) {
      cudaPointerAttributes source{};
      check(cudaPointerGetAttributes(&source, transfer.from.data()), "copying experts");
      (source.type == cudaMemoryTypeHost ? pinned : others).push_back(transfer);
    }
    if (!pinned.empty()) start_pinned(pinned);
    if (others.empty()) return;
    // The driver would stage them on one thread.
    if (!loader_) loader_ = std::make_unique<Loader>(stream_.get(), threads_);
    loader_->copy(others);
  }

  void precede() override {
    enter_();
    check(cudaEventRecord(ended_.get(), stream_.get()), "copying experts");
    check(cudaStreamWaitEvent(queue_, ended_.get()), "copying experts");
  }

  bool idle() override {
    const cudaError_t status = cudaStreamQuery(stream_.get());
    if (status != cudaErrorNotReady) check(status, "copying experts");
    return status == cudaSuccess;
  }

  void wait() override { check(cudaStreamSynchronize(stream_.get()), "copying experts"); }

 private:
  void start_pinned(std::span<const Transfer> transfers) {
#if CUDART_VERSION >= 13000
    // Matrices of half a megabyte move a fifth faster in one call.
    std::vector<void*> targets;
    std::vector<const void*> sources;
    std::vector<size_t> sizes;
    for (const auto& [from, to] : transfers) {
      targets.push_back(address(to));
      sources.push_back(from.data());
      sizes.push_back(from.size());
    }
    cudaMemcpyAttributes order{.srcAccessOrder = cudaMemcpySrcAccessOrderStream};
    size_t first = 0;
    check(cudaMemcpyBatchAsync(targets.data(), sources.data(), sizes.data(), sizes.size(), &order,
                               &first, 1, stream_.get()),
          "copying experts");
#else
    for (const auto& [from, to] : transfers) {
      check(cudaMemcpyAsync(address(to), from.data(), from.size(), cudaMemcpyHostToDevice,
                            stream_.get()),
            "copying experts");
    }
#endif
  }

  cudaStream_t queue_;
  int threads_;
  std::function<void()> enter_;
  Stream stream_ = make_stream();
  Event ended_ = make_event();
  std::unique_ptr<Loader> loader_;
};

}  // namespace

bool Flexible::is_supported(int card) {
  int supported = 0;
  check_driver(driver().attribute(&supported,
                                  CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, card));
  if (supported == 0) return false;
  const CUmemAllocationProp kind = memory_of(card);
  size_t least = 0;
  check_driver(driver().granule(&least, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  return granule % least == 0;
}

std::unique_ptr<Buffer> Flexible::reserve(size_t most) {
  enter_();
  return std::make_unique<ElasticBuffer>(card_, most, context_.stream, transfers_);
}

void Flexible::resize(Buffer& buffer, size_t bytes) {
  enter_();
  static_cast<ElasticBuffer&>(buffer).resize(bytes);
}

std::unique_ptr<Weight> Flexible::weight_in(Buffer& buffer, DType type, const Shape& shape) {
  return std::make_unique<GpuWeight>(type, shape, static_cast<GpuBuffer&>(buffer));
}

void Flexible::release_scratch() {
  enter_();
  std::ranges::fill(context_.scratches, nullptr);
}

std::unique_ptr<Buffer> Flexible::pin(std::span<const std::byte> memory, Access access) {
  enter_();
  void* on_host = const_cast<std::byte*>(memory.data());
  const unsigned flags =
      cudaHostRegisterMapped | (access == Access::Read ? cudaHostRegisterReadOnly : 0U);
  void* on_gpu = nullptr;
  if (cudaHostRegister(on_host, memory.size(), flags) == cudaSuccess) {
    if (cudaHostGetDevicePointer(&on_gpu, on_host, 0) == cudaSuccess)
      return std::make_unique<PinnedBuffer>(on_host, on_gpu, memory.size(), context_.stream);
    cudaHostUnregister(on_host);
  }
  cudaGetLastError();  // or the next call would report it
  return nullptr;
}

std::unique_ptr<Feed> Flexible::open_feed() {
  enter_();
  return std::make_unique<StreamFeed>(context_.stream, threads_, enter_);
}

}  // namespace hearth::cuda
