#include "compute/vulkan/runtime/runtime.h"

#include "base/arithmetic.h"
#include "base/error.h"

namespace hearth::vulkan {

Runtime::Runtime(int card) : gpu(card) {
  memory.before_freeing = [this] { queue.drain(); };
}

Runtime::~Runtime() {
  queue.drain();
}

void Runtime::launch(const Kernel& kernel, Dispatch& dispatch, Order order) {
  const auto [x, y, z] = dispatch.groups;
  if (std::exchange(owes_barrier_, false)) order = Order::After;
  if (x == 0 || y == 0 || z == 0) {
    owes_barrier_ = order == Order::After;
    return;
  }
  const uint32_t* most = gpu.card.core.limits.maxComputeWorkGroupCount;
  if (x > most[0] || y > most[1] || z > most[2]) {
    fail(
        "the kernel {} needs {} x {} x {} workgroups, more than the Vulkan device ({}) allows; use "
        "--device cpu",
        kernel.shader, x, y, z, gpu.card.label());
  }
  dispatch.kernel = &pipelines.get(kernel);
  queue.add({dispatch, order});
}

void Runtime::copy(Address from, Address to, size_t bytes, Order order) {
  if (bytes == 0) return;
  queue.add({BufferCopy{memory.locate(from, bytes), memory.locate(to, bytes), bytes}, order});
}

void Runtime::fill(Address to, size_t bytes, uint32_t word) {
  if (bytes > 0) queue.add({BufferFill{memory.locate(to, bytes), bytes, word}});
}

Address Runtime::scratch(int slot, size_t bytes) {
  constexpr size_t granule = 256 << 10;
  std::shared_ptr<GpuBuffer>& buffer = scratch_[slot];
  if (!buffer || buffer->size < bytes) {
    buffer.reset();  // first, so that the two are not held at once
    buffer = memory.allocate(round_up(bytes, granule));
  }
  queue.keep(buffer);
  return buffer->address;
}

}  // namespace hearth::vulkan
