#version 460
#include "compute/vulkan/runtime/common.glsl"

const int chunk_items = 4;

#include "compute/vulkan/kernels/products/prompt/tile_product.glsl"

// A product in float32. A team is a thread, and its squares are single sums. Arithmetic bounds a
// tall tile, and unpacking a short one.

const int fours_across = squares_across / 4;

vec4 sums[strips * fours_across];

uvec4 chunk_of(vec4 weights[4], int chunk) {
  return floatBitsToUint(weights[chunk]);
}

/// A thread's squares are four neighbours at a time, so that it stages whole chunks of sums.
int column_of(int line) {
  const int square = line / teams_across, team = line % teams_across;
  return 4 * (square / 4 * teams_across + team) + square % 4;
}

void clear_sums() {
  [[unroll]] for (int i = 0; i < strips * fours_across; ++i)
    sums[i] = vec4(0);
}

int team_row() {
  return int(uint(thread_index()) / teams_across);
}

int team_column() {
  return int(uint(thread_index()) % teams_across);
}

void multiply_stage() {
  const int own_inputs = team_row() * line_stride;
  const int own_weights = weights_start + team_column() * line_stride;
  for (int chunk = 0; chunk < step_chunks; ++chunk) {
    vec4 inputs[strips];
    [[unroll]] for (int i = 0; i < strips; ++i)
      inputs[i] = uintBitsToFloat(stage[own_inputs + i * strip_rows * line_stride + chunk]);
    [[unroll]] for (int j = 0; j < squares_across; ++j) {
      const vec4 w = uintBitsToFloat(stage[own_weights + j * teams_across * line_stride + chunk]);
      [[unroll]] for (int i = 0; i < strips; ++i) {
        const vec4 x = inputs[i];
        const float sum = sums[i * fours_across + j / 4][j % 4];
        sums[i * fours_across + j / 4][j % 4] =
            fma(x.w, w.w, fma(x.z, w.z, fma(x.y, w.y, fma(x.x, w.x, sum))));
      }
    }
  }
}

void stage_sums(int strip) {
  [[unroll]] for (int j = 0; j < fours_across; ++j) {
    stage[team_row() * strip_stride + j * teams_across + team_column()] =
        floatBitsToUint(sums[strip * fours_across + j]);
  }
}
