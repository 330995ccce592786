#ifndef HEARTH_TRAIN_VULKAN_MATRICES_GLSL
#define HEARTH_TRAIN_VULKAN_MATRICES_GLSL

// Cooperative matrices multiply float16, whose range is too small for gradients. So each operand is
// multiplied by a power of two on its way to shared memory, and the sums are divided by it. With
// the largest item near float16's top, all that are within a factor of 2^31 of it stay exact.

#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require

#include "train/backend/vulkan/kernels/edges.glsl"

layout(constant_id = 3) const int side = 16;
layout(constant_id = 4) const bool is_rasterizer = false;

#define Left coopmat<float16_t, gl_ScopeSubgroup, side, side, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, side, side, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, side, side, gl_MatrixUseAccumulator>
#define HalfSums coopmat<float16_t, gl_ScopeSubgroup, side, side, gl_MatrixUseAccumulator>
#define by_rows gl_CooperativeMatrixLayoutRowMajor
#define by_columns gl_CooperativeMatrixLayoutColumnMajor

/// Shared memory is in cells of 16 bytes: eight float16 or four float32 items. A row there has an
/// odd number of them, which spreads a matrix over the banks.
const int half_cells = side / 8, float_cells = side / 4;

/// A rasterizer would take minutes to compile the loops that a GPU unrolls, so it is kept from
/// knowing their step.
#define hidden_one (is_rasterizer ? int(min(gl_NumWorkGroups.z, 1)) : 1)
#define UNROLLED(i, count) [[unroll]] for (int i = 0; i < count; i += hidden_one)

uint pack_halves(vec2 pair) {
  return packFloat2x16(f16vec2(pair));
}

uvec4 scaled_halves(uvec4 octet, float scale) {
  return uvec4(pack_halves(scale * widen(octet.x)), pack_halves(scale * widen(octet.y)),
               pack_halves(scale * widen(octet.z)), pack_halves(scale * widen(octet.w)));
}

/// Exact, for a power of two.
float inverse_of(float scale) {
  return uintBitsToFloat(0x7F000000u - floatBitsToUint(scale));
}

/// Unlike subgroupBarrier(), it does not wait for the loads that are under way. A rasterizer's
/// lanes are one vector and cannot part, and it takes any waiting for that of the whole workgroup.
void share_in_subgroup() {
  if (is_rasterizer) {
    memoryBarrier(gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
  } else {
    controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared,
                   gl_SemanticsAcquireRelease);
  }
}

#endif
