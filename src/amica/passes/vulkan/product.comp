#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "amica/passes/vulkan/jobs.h"

// Both of a pass's products: the sources of each tile of samples, and the scores times the sources
// over each span. A workgroup finds 64 by 64 of one matrix of the batch, and a thread 8 by 4. Each
// run of 32 threads has a quarter of the tile, so that it can rest if that lies outside the matrix.
// The factors pass through shared memory, and their next rows are fetched while these are
// multiplied. The multiplications bound it.

JOB(ProductJob);

const int step_rows = 16;
const int row_fours = product_tile / 4;
const int step_fours = step_rows * row_fours;
const int fetches = step_fours / product_threads;

shared vec4 lefts[step_fours], rights[step_fours];

Floats4 own_matrix(Matrices batch) {
  return Floats4(advance(batch.data, int(gl_WorkGroupID.z), 4 * batch.matrix_step));
}

/// This thread's nth share of a factor's rows from `first_row` on.
vec4 fetch(Matrices factor, int first_row, int first_column, int columns, int nth) {
  const int place = nth * product_threads + thread_index();
  const int row = first_row + place / row_fours, column = first_column + place % row_fours * 4;
  if (row >= job.depth || column >= columns) return vec4(0);
  return own_matrix(factor).at[(row * factor.row_step + column) >> 2];
}

void main() {
  const int first_column = int(gl_WorkGroupID.x) * product_tile;
  const int first_row = int(gl_WorkGroupID.y) * product_tile;
  const int quarter = thread_index() / 32, within = thread_index() % 32;
  const int left_four = quarter / 2 * 8 + within / 8 * 2, right_four = quarter % 2 * 8 + within % 8;
  const int row = first_row + 4 * left_four, column = first_column + 4 * right_four;
  const bool is_inside = row < job.rows && column < job.columns;

  vec4 sums[8], next_left[fetches], next_right[fetches];
  [[unroll]] for (int r = 0; r < 8; ++r)
    sums[r] = vec4(0);
  [[unroll]] for (int n = 0; n < fetches; ++n) {
    next_left[n] = fetch(job.left, 0, first_row, job.rows, n);
    next_right[n] = fetch(job.right, 0, first_column, job.columns, n);
  }
  for (int done = 0; done < job.depth; done += step_rows) {
    [[unroll]] for (int n = 0; n < fetches; ++n) {
      lefts[n * product_threads + thread_index()] = next_left[n];
      rights[n * product_threads + thread_index()] = next_right[n];
      next_left[n] = fetch(job.left, done + step_rows, first_row, job.rows, n);
      next_right[n] = fetch(job.right, done + step_rows, first_column, job.columns, n);
    }
    barrier();
    if (is_inside) {
      [[unroll]] for (int k = 0; k < step_rows; ++k) {
        const vec4 upper = lefts[k * row_fours + left_four];
        const vec4 lower = lefts[k * row_fours + left_four + 1];
        const vec4 right = rights[k * row_fours + right_four];
        [[unroll]] for (int r = 0; r < 4; ++r) {
          sums[r] = fma(vec4(upper[r]), right, sums[r]);
          sums[r + 4] = fma(vec4(lower[r]), right, sums[r + 4]);
        }
      }
    }
    barrier();
  }
  if (!is_inside) return;

  vec4 bias = vec4(0);
  if (job.bias != 0) bias = Floats4(job.bias).at[column >> 2];
  [[unroll]] for (int r = 0; r < 8; ++r)
    own_matrix(job.result).at[((row + r) * job.result.row_step + column) >> 2] = sums[r] - bias;
}
