#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/halves/matrices.glsl"
#include "train/backend/vulkan/kernels/products/jobs.h"

// The bfloat16 product. A tile is 8 by 8 matrices, of which a subgroup keeps 4 rows. While 32 steps
// are multiplied from one half of shared memory, the next are on their way to the other. The second
// level of cache bounds it, and then the conversion to float16.

JOB(ProductJob);

#include "train/backend/vulkan/kernels/products/operands.glsl"
#include "train/backend/vulkan/kernels/products/result.glsl"

layout(constant_id = 7) const bool a_transposed = false;
layout(constant_id = 8) const bool b_transposed = false;

const int tile = 8 * side, tile_steps = 32;
const int own_rows = 4, subgroups_across = subgroups / 2, own_columns = 8 / subgroups_across;
const int thread_octets = tile * tile_steps / 8 / threads;
const int operand_cells = tile * (tile_steps / 8 + 1);

shared uvec4 cells[4 * operand_cells];
Sums sums[own_rows * own_columns];
uvec4 a_octets[thread_octets], b_octets[thread_octets];

/// An operand lies in shared memory as it does in the GPU's.
int row_octets(bool transposed) {
  return (transposed ? tile : tile_steps) / 8;
}

/// The row and the octet of a thread's i-th share of an operand.
ivec2 share_of(bool transposed, int i) {
  const uint own = thread_index(), octets = row_octets(transposed);
  return ivec2(own / octets + i * (threads / octets), own % octets);
}

uvec4 fetch_share(Block x, bool transposed, int first, int i) {
  const ivec2 at = share_of(transposed, i);
  return fetch_octet(x, at.x + (transposed ? first : 0), 8 * at.y + (transposed ? 0 : first));
}

int cell_of_share(bool transposed, int i) {
  const ivec2 at = share_of(transposed, i);
  return at.x * (row_octets(transposed) + 1) + at.y;
}

/// Where a matrix starts, from its line and step in whole matrices.
int cell_of_matrix(bool transposed, int line, int step) {
  return (transposed ? step : line) * side * (row_octets(transposed) + 1) +
         (transposed ? line : step) * half_cells;
}

void fetch(Block a, Block b, int first) {
  UNROLLED(i, thread_octets) {
    a_octets[i] = fetch_share(a, a_transposed, first, i);
    b_octets[i] = fetch_share(b, b_transposed, first, i);
  }
}

void stage(int start, vec2 scales) {
  UNROLLED(i, thread_octets) {
    cells[start + cell_of_share(a_transposed, i)] = scaled_halves(a_octets[i], scales.x);
    cells[start + operand_cells + cell_of_share(b_transposed, i)] =
        scaled_halves(b_octets[i], scales.y);
  }
}

void multiply(int start, ivec2 own, int step) {
  Right b[own_columns];
  [[unroll]] for (int j = 0; j < own_columns; ++j) {
    const int cell = start + operand_cells + cell_of_matrix(b_transposed, own.y + j, step);
    if (b_transposed) {
      coopMatLoad(b[j], cells, cell, row_octets(true) + 1, by_rows);
    } else {
      coopMatLoad(b[j], cells, cell, row_octets(false) + 1, by_columns);
    }
  }
  [[unroll]] for (int i = 0; i < own_rows; ++i) {
    const int cell = start + cell_of_matrix(a_transposed, own.x + i, step);
    Left a;
    if (a_transposed) {
      coopMatLoad(a, cells, cell, row_octets(true) + 1, by_columns);
    } else {
      coopMatLoad(a, cells, cell, row_octets(false) + 1, by_rows);
    }
    [[unroll]] for (int j = 0; j < own_columns; ++j)
      sums[i * own_columns + j] = coopMatMulAdd(a, b[j], sums[i * own_columns + j]);
  }
}

/// The subgroup's first row of matrices goes through shared memory, to be finished by quads.
void finish_strip(ivec2 corner, float gain) {
  const int row_quads = own_columns * float_cells, lane_quads = side * row_quads / subgroup_size;
  const int start = subgroup_index() * side * (row_quads + 1), layer = int(gl_WorkGroupID.z);
  vec4 extras[lane_quads];
  UNROLLED(i, lane_quads) {
    const uint index = i * subgroup_size + lane_index();
    const ivec2 at = ivec2(index / row_quads, index % row_quads);
    extras[i] = load_extra(layer, corner.x + at.x, corner.y + 4 * at.y);
  }
  [[unroll]] for (int j = 0; j < own_columns; ++j)
    coopMatStore(sums[j], cells, start + j * float_cells, row_quads + 1, by_rows);
  share_in_subgroup();
  UNROLLED(i, lane_quads) {
    const uint index = i * subgroup_size + lane_index();
    const ivec2 at = ivec2(index / row_quads, index % row_quads);
    const vec4 quad = gain * uintBitsToFloat(cells[start + at.x * (row_quads + 1) + at.y]);
    finish(layer, corner.x + at.x, corner.y + 4 * at.y, quad, extras[i]);
  }
  share_in_subgroup();
}

void main() {
  const ivec2 corner = tile * ivec2(gl_WorkGroupID.yx);
  const ivec2 own = ivec2(subgroup_index() / subgroups_across * own_rows,
                          subgroup_index() % subgroups_across * own_columns);
  const Block a = operand(job.a, a_transposed, job.result.rows, corner.x);
  const Block b = operand(job.b, b_transposed, job.result.columns, corner.y);
  const vec2 scales = Floats2(job.scales).at[0];
  const int steps = step_count();

  [[unroll]] for (int i = 0; i < own_rows * own_columns; ++i)
    sums[i] = Sums(0);
  fetch(a, b, 0);
  int start = 0;
  for (int first = 0; first < steps; first += tile_steps) {
    stage(start, scales);
    barrier();
    fetch(a, b, first + tile_steps);
    UNROLLED(step, tile_steps / side) multiply(start, own, step);
    start = 2 * operand_cells - start;
  }
  barrier();

  [[dont_unroll]] for (int i = 0; i < own_rows; ++i) {
    finish_strip(corner + side * ivec2(own.x + i, own.y),
                 inverse_of(scales.x) * inverse_of(scales.y));
    [[unroll]] for (int j = 0; j < (own_rows - 1) * own_columns; ++j)
      sums[j] = sums[j + own_columns];
  }
}
