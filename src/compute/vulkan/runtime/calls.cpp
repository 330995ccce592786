#include "compute/vulkan/runtime/calls.h"

#include "base/error.h"

namespace hearth::vulkan {

void check(VkResult result, const char* doing) {
  switch (result) {
    case VK_SUCCESS:
      return;
    case VK_ERROR_DEVICE_LOST:
      fail(
          "the GPU was lost while {}: its driver reset it, after a fault or a step that took too "
          "long; start again, and if it recurs, report the output of `hearth selftest`",
          doing);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      fail("the GPU ran out of memory while {}; close other programs that use it", doing);
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      fail("the Vulkan driver ran out of main memory while {}; close other programs", doing);
    default:
      fail("the GPU failed while {} (Vulkan error {}); update its driver, or use --device cpu",
           doing, static_cast<int>(result));
  }
}

}  // namespace hearth::vulkan
