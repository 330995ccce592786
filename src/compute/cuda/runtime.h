#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <set>
#include <vector>

#include "compute/device.h"

// What every operation of the CUDA back end stands on: checked calls, memory and the queue.

namespace hearth::cuda {

/// Throws an Error unless `status` is success. `doing` completes "the GPU failed while ...".
void check(cudaError_t status, const char* doing);

[[noreturn]] void fail_for_room(size_t bytes);

using Stream = std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)>;
using Event = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;

Stream make_stream();
Event make_event();

class GpuBuffer : public Buffer {
 public:
  explicit GpuBuffer(size_t bytes);
  ~GpuBuffer() override;
  GpuBuffer(const GpuBuffer&) = delete;
  GpuBuffer& operator=(const GpuBuffer&) = delete;

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

 protected:
  /// Memory that the subclass frees.
  GpuBuffer(std::byte* data, size_t bytes) : data_(data), size_(bytes), owns_data_(false) {}

 private:
  std::byte* data_ = nullptr;
  size_t size_;
  bool owns_data_ = true;
};

/// In its file's layout, with its matrices one after another.
struct GpuWeight final : Weight {
  /// Kernels load whole aligned words, so they may read this far past the end.
  static constexpr size_t slack = 64;

  explicit GpuWeight(const Tensor& tensor)
      : Weight(tensor.type, tensor.shape, tensor.scale),
        own(std::make_unique<GpuBuffer>(tensor.bytes() + slack)),
        memory(*own) {}
  GpuWeight(DType stored_type, const Shape& stored_shape, const GpuBuffer& borrowed)
      : Weight(stored_type, stored_shape), memory(borrowed) {}

  std::unique_ptr<GpuBuffer> own;
  const GpuBuffer& memory;
};

/// Null for an absent array.
template <class T>
T* address(Array<T> array) {
  if (!array) return nullptr;
  return reinterpret_cast<T*>(static_cast<GpuBuffer*>(array.buffer)->data()) + array.offset;
}

/// Null for an absent weight.
template <class T = float>
const T* address(const Weight* weight) {
  if (weight == nullptr) return nullptr;
  return reinterpret_cast<const T*>(static_cast<const GpuWeight*>(weight)->memory.data());
}

/// Working memory that holds nothing from one operation to the next. An operation's parts that are
/// in use together take different kinds.
enum class ScratchKind { Operand, Intermediate, Groups, Panel, Count };

struct Grids;
class Library;

struct Context {
  Precision precision = Precision::Fast;
  cudaStream_t stream = nullptr;
  int multiprocessors = 0;
  /// The compute capability that the loaded kernels were written for, such as 75 or 90. The card's
  /// own may be higher.
  int generation = 0;
  size_t shared_bytes = 0;  // that a block may have
  const Grids* grids = nullptr;
  std::shared_ptr<Library> library;                                      // null if there is none
  std::set<std::pair<const void*, cudaFuncAttribute>> known_attributes;  // of kernels
  struct {
    int64_t blocks = 0;
    bool was_padded = false;
  } last_launch;

  /// While a step is recorded: the scratch that it refers to, which must live as long as it does.
  std::vector<std::shared_ptr<GpuBuffer>>* recorded_scratch = nullptr;
  std::shared_ptr<GpuBuffer> scratches[static_cast<int>(ScratchKind::Count)];

  bool copies_asynchronously() const { return generation >= 80; }
  /// Whether two blocks with large rings or tiles can share a multiprocessor.
  bool holds_two_blocks() const { return shared_bytes >= 200 << 10; }
  bool overlaps_launches() const { return generation >= 90; }

  std::byte* scratch_bytes(ScratchKind kind, size_t bytes);
  template <class T>
  T* scratch(ScratchKind kind, size_t items) {
    return reinterpret_cast<T*>(scratch_bytes(kind, items * sizeof(T)));
  }
};

/// Sets `context.library`, if this machine has cuBLASLt.
void open_library(Context& context);

struct LaunchShape {
  dim3 blocks;
  int threads;
  size_t shared_bytes = 0;
  /// For about one block on each multiprocessor, none of which should get two.
  bool apart = false;
};

/// Queues a kernel that takes one argument. It must call await_inputs() before it touches anything
/// but weights, since it may start while the kernel before it still runs.
void launch_kernel(Context& context, const void* kernel, const LaunchShape& shape,
                   const void* argument);

template <class Argument>
void launch(Context& context, void (*kernel)(Argument), const LaunchShape& shape,
            const std::type_identity_t<Argument>& argument) {
  launch_kernel(context, reinterpret_cast<const void*>(kernel), shape, &argument);
}

// Each of these queues its operation's kernels.
void run(Context& context, const Embed& op);
void run(Context& context, const Gather& op);
void run(Context& context, const Normalize& op);
void run(Context& context, const Blend& op);
void run(Context& context, const Project& op);
void run(Context& context, const MergeStreams& op);
void run(Context& context, const SpreadStreams& op);
void run(Context& context, const GateIntoStreams& op);
void run(Context& context, const SumStreams& op);
void run(Context& context, const RemixStreams& op);
void run(Context& context, const RopeAngles& op);
void run(Context& context, const StoreKv& op);
void run(Context& context, const StoreIndex& op);
void run(Context& context, const SelectBlocks& op);
void run(Context& context, const Attend& op);
void run(Context& context, const StoreLatents& op);
void run(Context& context, const PoolLatents& op);
void run(Context& context, const SelectLatents& op);
void run(Context& context, const AttendLatents& op);
void run(Context& context, const DeltaNet& op);
void run(Context& context, const Convolve& op);
void run(Context& context, const Route& op);
void run(Context& context, const Fetch& op);
void run(Context& context, const Experts& op);
void run(Context& context, const Combine& op);
void run(Context& context, const Sample& op);
void run(Context& context, const Score& op);

/// The exact GELU or the squared ReLU, in place.
void activate_apart(Context& context, Activation activation, const Rows& rows);

size_t kv_page_bytes(KvShape shape, KvFormat format, Precision precision);
size_t index_page_bytes(IndexShape shape, Precision precision);
HardwareLimits measure_limits(Context& context);

/// Any one of the module's kernels, to ask the driver about.
const void* some_kernel();

}  // namespace hearth::cuda
