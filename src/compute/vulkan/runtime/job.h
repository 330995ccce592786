#ifndef HEARTH_VULKAN_JOB_H
#define HEARTH_VULKAN_JOB_H

// A job is a kernel's argument: a struct of at most 128 bytes, of Address, int, uint, float and
// such structs. It is declared once, between these two macros, in a header that both C++ and GLSL
// read. Both lay it out alike as long as a nested struct has no padding at its end.

#ifdef __cplusplus

#include <cstdint>

#define HEARTH_BEGIN_JOBS namespace hearth::vulkan {
#define HEARTH_END_JOBS }

namespace hearth::vulkan {
/// Of a byte in the GPU's memory. What is absent is at 0.
using Address = uint64_t;
using uint = uint32_t;
}  // namespace hearth::vulkan

#else

#define HEARTH_BEGIN_JOBS
#define HEARTH_END_JOBS
#define Address uint64_t

#endif
#endif
