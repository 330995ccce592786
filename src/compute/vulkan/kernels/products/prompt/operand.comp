#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/kernels/norm.glsl"
#include "compute/vulkan/kernels/products/prompt/jobs.h"

// Takes a product's input through its norm to SteppedRows, padded with zeros. In float16 each row
// is scaled by a power of two, so that none overflows or vanishes.
//
// A workgroup a row. Memory bounds it, since all but the first pass find the row in the cache.

layout(constant_id = 2) const bool halves = false;
layout(constant_id = 3) const int step_chunks = 8;
JOB(OperandJob);

Address from;
RowNorm found;

vec4 four_items(Address start, int first) {
  if ((uint(start) & 15) == 0 && first + 4 <= job.from.width) return Floats4(start).at[first / 4];
  vec4 items = vec4(0);
  [[unroll]] for (int i = 0; i < 4; ++i) {
    if (first + i < job.from.width) items[i] = Floats(start).at[first + i];
  }
  return items;
}

vec4 four_normed(int first) {
  const vec4 items = four_items(from, first);
  if (job.norm.scale == 0) return items;
  const vec4 scaled = (items - found.mean) * found.gain * four_items(job.norm.scale, first);
  return job.norm.bias != 0 ? scaled + four_items(job.norm.bias, first) : scaled;
}

/// Of the power of two that is 2^-13 of the row's largest item.
int find_exponent() {
  vec4 tops = vec4(0);
  for (int first = 8 * thread_index(); first < job.from.width; first += 8 * threads)
    tops = max(tops, max(abs(four_normed(first)), abs(four_normed(first + 4))));
  const float top = workgroup_max(max(max(tops.x, tops.y), max(tops.z, tops.w)));
  return max(int(floatBitsToUint(top) >> 23 & 255) - 127 - 13, -100);
}

float power_of_two(int exponent) {
  return intBitsToFloat(127 + exponent << 23);
}

uvec2 to_halves(vec4 items) {
  return uvec2(packHalf2x16(items.xy), packHalf2x16(items.zw));
}

void main() {
  const int row = flat_group();
  if (row >= job.to.rows) return;
  from = row_address(job.from, row);
  found = find_norm(job.norm, from, job.from.width);
  const int exponent = halves ? find_exponent() : 0;
  const float scale = power_of_two(-exponent);
  for (int i = thread_index(); i < job.to.steps * step_chunks; i += threads) {
    const uvec4 chunk = halves ? uvec4(to_halves(scale * four_normed(8 * i)),
                                       to_halves(scale * four_normed(8 * i + 4)))
                               : floatBitsToUint(four_normed(4 * i));
    const int line = i / step_chunks * job.to.rows + row;
    Words4(advance(job.to.chunks, line, step_chunks * chunk_bytes)).at[i % step_chunks] = chunk;
  }
  if (thread_index() == 0) Floats(job.row_scales).at[row] = power_of_two(exponent);
}
