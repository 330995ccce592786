#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/runtime/reduce.glsl"
#include "train/backend/vulkan/kernels/edges.glsl"
#include "train/backend/vulkan/kernels/halves/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// Each workgroup gives the largest exponent in its rows. Memory bounds it.

JOB(MagnitudeJob);

const int in_flight = 8;

void main() {
  const int group_rows = divide_up(job.rows, int(gl_NumWorkGroups.x));
  const int first_row = min(flat_group() * group_rows, job.rows);
  const Block x =
      block_of(job.x, ivec2(first_row, 0), min(group_rows, job.rows - first_row), job.columns, 2);
  const uint row_octets = divide_up(job.columns, 8);
  uvec4 largest = uvec4(0);
  for (uint first = thread_index(); first < x.rows * row_octets; first += in_flight * threads) {
    uvec4 octets[in_flight];
    [[unroll]] for (int i = 0; i < in_flight; ++i) {
      const uint index = first + i * threads, row = index / row_octets;
      octets[i] = fetch_octet(x, int(row), 8 * int(index - row * row_octets));
    }
    // The shifts drop the signs.
    [[unroll]] for (int i = 0; i < in_flight; ++i)
      largest = max(largest, max(octets[i] << 1, octets[i] << 17));
  }
  const uint exponent = max(max(largest.x, largest.y), max(largest.z, largest.w)) >> 24;
  const float top = workgroup_max(float(exponent));
  if (thread_index() == 0) Floats(job.parts).at[flat_group()] = top;
}
