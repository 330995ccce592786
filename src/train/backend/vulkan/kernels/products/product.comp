#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/products/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// The float32 product, which arithmetic bounds. A thread keeps 8 rows by 4 or 8 columns of the tile
// in registers. While it multiplies 16 steps from shared memory, it has a square of 4 by 4 items of
// the next 16 on its way. Whole quads are stored, since some GPUs write a vector to change an item.

JOB(ProductJob);

#include "train/backend/vulkan/kernels/products/operands.glsl"
#include "train/backend/vulkan/kernels/products/result.glsl"

const int tile = threads / 2, tile_steps = 16;
const int threads_across = 16, thread_rows = 8, thread_quads = tile / 4 / threads_across;
const int step_quads = tile / 4 + 1;

shared vec4 staged[2 * tile_steps * step_quads];  // by operand, step and line
vec4 sums[thread_rows * thread_quads];

mat4 fetch_square(Block x, bool transposed, int line, int step) {
  mat4 square;
  [[unroll]] for (int i = 0; i < 4; ++i)
    square[i] = load_within(x, (transposed ? step : line) + i, transposed ? line : step, 4);
  return square;
}

void multiply_step(int step, int across, int down) {
  const vec4 upper = staged[step * step_quads + 2 * down];
  const vec4 lower = staged[step * step_quads + 2 * down + 1];
  [[unroll]] for (int j = 0; j < thread_quads; ++j) {
    const vec4 b = staged[(tile_steps + step) * step_quads + across + j * threads_across];
    [[unroll]] for (int i = 0; i < 4; ++i) {
      sums[i * thread_quads + j] += upper[i] * b;
      sums[(4 + i) * thread_quads + j] += lower[i] * b;
    }
  }
}

void main() {
  const ivec2 corner = tile * ivec2(gl_WorkGroupID.yx);
  const int across = thread_index() % threads_across, down = thread_index() / threads_across;

  // Half of the threads fetch each operand, with neighbours along the rows of memory.
  const int which = thread_index() / tile, own = thread_index() % tile;
  const bool transposed = (which == 0 ? job.a_transposed : job.b_transposed) != 0;
  Block source = operand(job.a, transposed, job.result.rows, corner.x);
  if (which == 1) source = operand(job.b, transposed, job.result.columns, corner.y);
  const int own_line = 4 * (transposed ? own % (tile / 4) : own / 4);
  const int own_step = 4 * (transposed ? own / (tile / 4) : own % 4);

  [[unroll]] for (int i = 0; i < thread_rows * thread_quads; ++i)
    sums[i] = vec4(0);
  mat4 square = fetch_square(source, transposed, own_line, own_step);
  for (int first = 0; first < step_count(); first += tile_steps) {
    if (!transposed) square = transpose(square);
    [[unroll]] for (int i = 0; i < 4; ++i)
      staged[(which * tile_steps + own_step + i) * step_quads + own_line / 4] = square[i];
    barrier();
    square = fetch_square(source, transposed, own_line, first + tile_steps + own_step);
    for (int step = 0; step < tile_steps; step += 2) {
      multiply_step(step, across, down);
      multiply_step(step + 1, across, down);
    }
    barrier();
  }

  // The rows move up in turn, which keeps them in registers without eight copies of this code.
  const int layer = int(gl_WorkGroupID.z);
  [[dont_unroll]] for (int i = 0; i < thread_rows; ++i) {
    [[unroll]] for (int j = 0; j < thread_quads; ++j) {
      const int row = corner.x + down * thread_rows + i;
      const int column = corner.y + 4 * (across + j * threads_across);
      finish(layer, row, column, sums[j], load_extra(layer, row, column));
    }
    [[unroll]] for (int j = 0; j < (thread_rows - 1) * thread_quads; ++j)
      sums[j] = sums[j + thread_quads];
  }
}
