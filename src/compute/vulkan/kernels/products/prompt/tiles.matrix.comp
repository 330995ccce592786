#version 460
#include "compute/vulkan/runtime/common.glsl"

#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require

const int chunk_items = 8;

#include "compute/vulkan/kernels/products/prompt/halves.glsl"
#include "compute/vulkan/kernels/products/prompt/tile_product.glsl"

// A product in float16 with float32 sums, by cooperative matrices. A team is a subgroup. Shared
// memory's bandwidth bounds a tall tile, and unpacking a short one.

#define Inputs coopmat<float16_t, gl_ScopeSubgroup, side, side, gl_MatrixUseA>
#define Weights coopmat<float16_t, gl_ScopeSubgroup, side, side, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, side, side, gl_MatrixUseAccumulator>

Sums sums[strips * squares_across];

uvec4 chunk_of(vec4 weights[4], int chunk) {
  return half_chunk(weights[2 * chunk], weights[2 * chunk + 1]);
}

int column_of(int line) {
  return line;
}

int team_row() {
  return int(gl_SubgroupID / teams_across) * side;
}

int team_column(int square) {
  return (square * teams_across + int(gl_SubgroupID % teams_across)) * side;
}

void clear_sums() {
  [[unroll]] for (int i = 0; i < strips * squares_across; ++i)
    sums[i] = Sums(0);
}

void multiply_stage() {
  [[unroll]] for (int chunk = 0; chunk < step_chunks; chunk += side / chunk_items) {
    Weights weights[squares_across];
    [[unroll]] for (int j = 0; j < squares_across; ++j) {
      coopMatLoad(weights[j], stage, weights_start + team_column(j) * line_stride + chunk,
                  line_stride, gl_CooperativeMatrixLayoutColumnMajor);
    }
    [[unroll]] for (int i = 0; i < strips; ++i) {
      if (picked && i > 0 && i * strip_rows >= tile.count) continue;
      Inputs inputs;
      coopMatLoad(inputs, stage, (i * strip_rows + team_row()) * line_stride + chunk, line_stride,
                  gl_CooperativeMatrixLayoutRowMajor);
      [[unroll]] for (int j = 0; j < squares_across; ++j) {
        const int square = i * squares_across + j;
        sums[square] = coopMatMulAdd(inputs, weights[j], sums[square]);
      }
    }
  }
}

void stage_sums(int strip) {
  [[unroll]] for (int j = 0; j < squares_across; ++j) {
    coopMatStore(sums[strip * squares_across + j], stage,
                 team_row() * strip_stride + team_column(j) / 4, strip_stride,
                 gl_CooperativeMatrixLayoutRowMajor);
  }
}
