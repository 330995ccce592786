#include "base/error.h"
#include "compute/vulkan/kernels/products/product.h"

// Stand-ins for the operations that this back end does not have yet. They refuse.

namespace hearth::vulkan {

#define HEARTH_UNWRITTEN(Op)                                \
  [[gnu::weak]] void run(Context& /*context*/, const Op&) { \
    fail("the Vulkan back end cannot run " #Op " yet");     \
  }

HEARTH_UNWRITTEN(Embed)
HEARTH_UNWRITTEN(Project)
HEARTH_UNWRITTEN(StoreKv)
HEARTH_UNWRITTEN(Attend)
HEARTH_UNWRITTEN(DeltaNet)
HEARTH_UNWRITTEN(Route)
HEARTH_UNWRITTEN(Fetch)
HEARTH_UNWRITTEN(Experts)
HEARTH_UNWRITTEN(Sample)
HEARTH_UNWRITTEN(Score)

[[gnu::weak]] size_t kv_page_bytes(KvShape, KvFormat, Precision) {
  fail("the Vulkan back end has no cache yet");
}

[[gnu::weak]] HardwareLimits measure_limits(Runtime&) {
  fail("the Vulkan back end cannot measure its limits yet");
}

[[gnu::weak]] void multiply_prompt(Context&, const Product&, Precision) {
  fail("the Vulkan back end cannot read prompts yet");
}

[[gnu::weak]] void multiply_prompt_experts(Context&, const Product&, const Product&) {
  fail("the Vulkan back end cannot read prompts yet");
}

}  // namespace hearth::vulkan
