#ifndef HEARTH_TRAIN_VULKAN_QUADS_GLSL
#define HEARTH_TRAIN_VULKAN_QUADS_GLSL

// Kernels reach a matrix by quads: four neighbours in a row, which are float32 or bfloat16 in
// memory and float32 in registers.

#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/views.h"

layout(constant_id = 2) const int activation_bytes = 4;

bool exists(View x) {
  return (x.low | x.high) != 0;
}

Address place_of(View x, int row, int column, int bytes) {
  return advance(uint64_t(x.high) << 32 | x.low, row, x.stride * bytes) + uint(column * bytes);
}

vec2 widen(uint pair) {
  return uintBitsToFloat(uvec2(pair << 16, pair & 0xFFFF0000u));
}

/// To the nearest even bfloat16. A NaN's bits are cut first, or the carry could make it a zero.
uvec2 narrow(vec4 x) {
  const uvec4 bits = floatBitsToUint(x), size = min(bits & 0x7FFFFFFFu, 0x7FC00000u);
  const uvec4 rounded = (size + 0x7FFFu + (size >> 16 & 1u)) | (bits & 0x80000000u);
  return rounded.xz >> 16 | rounded.yw & 0xFFFF0000u;
}

float load_item(Address from, int bytes) {
  return bytes == 4 ? Floats(from).at[0] : widen(uint(Shorts(from).at[0])).x;
}

vec4 load_quad(Address from, int bytes) {
  if (bytes == 4) return Floats4(from).at[0];
  const uvec2 pairs = Words2(from).at[0];
  return vec4(widen(pairs.x), widen(pairs.y));
}

void store_quad(Address to, int bytes, vec4 quad) {
  if (bytes == 4) {
    Floats4(to).at[0] = quad;
  } else {
    Words2(to).at[0] = narrow(quad);
  }
}

/// Of activations.
vec4 load(View x, int row, int column) {
  return load_quad(place_of(x, row, column, activation_bytes), activation_bytes);
}

void store(View x, int row, int column, vec4 quad) {
  store_quad(place_of(x, row, column, activation_bytes), activation_bytes, quad);
}

vec4 load_floats(View x, int row, int column) {
  return load_quad(place_of(x, row, column, 4), 4);
}

void store_floats(View x, int row, int column, vec4 quad) {
  store_quad(place_of(x, row, column, 4), 4, quad);
}

Floats floats_of(View x, int row) {
  return Floats(place_of(x, row, 0, 4));
}

/// A thread's way through its quads of an Extent.
struct Walk {
  int row, column;
  int end;  // of its workgroup's rows
};

void advance_walk(inout Walk at, Extent extent, int quads) {
  const uint column = uint(at.column + 4 * quads), rows = column / uint(extent.columns);
  at.row += int(rows);
  at.column = int(column) - int(rows) * extent.columns;
}

Walk start_walk(Extent extent) {
  const int first = flat_group() * extent.group_rows;
  Walk at = Walk(first, 0, min(first + extent.group_rows, extent.rows));
  advance_walk(at, extent, thread_index());
  return at;
}

#define FOR_QUADS(at, extent) \
  for (Walk at = start_walk(extent); at.row < at.end; advance_walk(at, extent, threads))

/// For kernels that give a row to each subgroup.
int subgroup_row() {
  return flat_group() * subgroups + subgroup_index();
}

/// Over four neighbouring lanes, which every size of subgroup has.
#define SUM_OVER_FOUR_LANES(Type)        \
  Type sum_over_four_lanes(Type x) {     \
    x += subgroupShuffleXor(x, 1);       \
    return x + subgroupShuffleXor(x, 2); \
  }

SUM_OVER_FOUR_LANES(float)
SUM_OVER_FOUR_LANES(vec4)

#endif
