#include "compute/cuda/runtime.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"

namespace hearth::cuda {

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next call would report it again
  fail("the GPU failed while {}: {}; run `hearth selftest`, or use --device cpu", doing,
       cudaGetErrorString(status));
}

void fail_for_room(size_t bytes) {
  fail(
      "the GPU has no room for another {}; lower --ctx or --vram, close what else uses it, or use "
      "--device cpu",
      format_bytes(bytes));
}

Stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "starting");
  return {stream, cudaStreamDestroy};
}

Event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "starting");
  return {event, cudaEventDestroy};
}

GpuBuffer::GpuBuffer(size_t bytes) : size_(bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, std::max<size_t>(bytes, 1));
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    fail_for_room(bytes);
  }
  check(status, "allocating memory");
  data_ = static_cast<std::byte*>(memory);
}

// A failure here is one that lasts, so the next call that can throw reports it.
GpuBuffer::~GpuBuffer() {
  if (owns_data_) cudaFree(data_);
}

std::byte* Context::scratch_bytes(ScratchKind kind, size_t bytes) {
  std::shared_ptr<GpuBuffer>& buffer = scratches[static_cast<int>(kind)];
  const auto keep_for_recording = [&] {
    if (recorded_scratch != nullptr && buffer && std::ranges::count(*recorded_scratch, buffer) == 0)
      recorded_scratch->push_back(buffer);
  };
  if (!buffer || buffer->size() < bytes) {
    keep_for_recording();  // freeing waits for the queue, which a recording may not do
    buffer.reset();
    buffer = std::make_shared<GpuBuffer>(bytes);
  }
  keep_for_recording();
  return buffer->data();
}

namespace {

void set_attributes(Context& context, const void* kernel, const LaunchShape& shape) {
  const auto set_once = [&](cudaFuncAttribute attribute, int value) {
    if (context.known_attributes.emplace(kernel, attribute).second)
      check(cudaFuncSetAttribute(kernel, attribute, value), "reserving shared memory");
  };
  if (shape.shared_bytes > 0)
    set_once(cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(context.shared_bytes));
  // A multiprocessor divides its memory anew only when idle, which would hold up the next kernel.
  // Among the short kernels of a recorded step, that costs more than a larger cache gains.
  if (shape.shared_bytes > 0 ||
      (context.overlaps_launches() && context.recorded_scratch != nullptr))
    set_once(cudaFuncAttributePreferredSharedMemoryCarveout, cudaSharedmemCarveoutMaxShared);
}

/// Blocks that start beside the last kernel's go wherever most room is left, so some
/// multiprocessors get two and take up to half again as long. Asking for over half of the shared
/// memory prevents that. A kernel that follows one which did so has room only for one block anyway.
size_t padded_shared_bytes(Context& context, const LaunchShape& shape) {
  const int64_t blocks = int64_t{shape.blocks.x} * shape.blocks.y * shape.blocks.z;
  const bool pads = shape.apart && context.overlaps_launches() && !context.last_launch.was_padded &&
                    context.last_launch.blocks + blocks > context.multiprocessors;
  context.last_launch = {blocks, pads};
  const size_t over_half = context.shared_bytes / 2 + 1024;  // beside which a half still fits
  return pads ? std::max(shape.shared_bytes, over_half) : shape.shared_bytes;
}

}  // namespace

void launch_kernel(Context& context, const void* kernel, const LaunchShape& shape,
                   const void* argument) {
  set_attributes(context, kernel, shape);
  cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{.gridDim = shape.blocks,
                                  .blockDim = dim3(shape.threads),
                                  .dynamicSmemBytes = padded_shared_bytes(context, shape),
                                  .stream = context.stream,
                                  .attrs = &overlap,
                                  .numAttrs = context.overlaps_launches() ? 1U : 0U};
  void* arguments[] = {const_cast<void*>(argument)};
  check(cudaLaunchKernelExC(&config, kernel, arguments), "starting a kernel");
}

}  // namespace hearth::cuda
