#version 460
#include "compute/vulkan/runtime/common.glsl"

#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require

#include "compute/vulkan/kernels/limits/jobs.h"

// Multiplies and adds cooperative matrices, one to a chain, in registers.

layout(constant_id = 2) const int side = 16;
JOB(LimitJob);

#define Inputs coopmat<float16_t, gl_ScopeSubgroup, side, side, gl_MatrixUseA>
#define Weights coopmat<float16_t, gl_ScopeSubgroup, side, side, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, side, side, gl_MatrixUseAccumulator>

void main() {
  Inputs inputs;
  Weights weights;
  coopMatLoad(inputs, Words4(job.memory).at, 0, side / 8, gl_CooperativeMatrixLayoutRowMajor);
  coopMatLoad(weights, Words4(job.memory).at, 0, side / 8, gl_CooperativeMatrixLayoutColumnMajor);
  Sums sums[limit_chains];
  [[unroll]] for (int i = 0; i < limit_chains; ++i)
    sums[i] = Sums(i);
  for (int round = 0; round < job.rounds; ++round) {
    [[unroll]] for (int i = 0; i < limit_chains; ++i)
      sums[i] = coopMatMulAdd(inputs, weights, sums[i]);
  }
  [[unroll]] for (int i = 1; i < limit_chains; ++i)
    sums[0] += sums[i];
  float total = 0;
  for (int i = 0; i < sums[0].length(); ++i) total += sums[0][i];
  if (total == -1) Floats(job.memory).at[0] = total;  // never, but the compiler cannot know
}
