#ifndef HEARTH_TRAIN_VULKAN_EDGES_GLSL
#define HEARTH_TRAIN_VULKAN_EDGES_GLSL

// Quads of a matrix that a tile may overhang. What lies outside is read as zero, and not written.

#include "train/backend/vulkan/kernels/quads.glsl"

/// Whether some matrix has rows that are not whole, aligned runs of eight items.
layout(constant_id = 5) const bool ragged = false;

/// The first `rows` by `columns` items.
struct Block {
  View start;
  int rows, columns;
};

Block block_of(View x, ivec2 corner, int rows, int columns, int bytes) {
  const Address start = place_of(x, corner.x, corner.y, bytes);
  return Block(View(uint(start), uint(start >> 32), x.stride), rows, columns);
}

bool is_whole_quad(Block x, int column, Address place, int bytes) {
  return !ragged || (column + 4 <= x.columns && (uint(place) & 4 * bytes - 1) == 0);
}

vec4 load_within(Block x, int row, int column, int bytes) {
  vec4 quad = vec4(0);
  if (row < x.rows && column < x.columns) {
    const Address from = place_of(x.start, row, column, bytes);
    if (is_whole_quad(x, column, from, bytes)) {
      quad = load_quad(from, bytes);
    } else {
      [[dont_unroll]] for (int i = min(x.columns - column, 4) - 1; i >= 0; --i)
        quad = vec4(load_item(from + i * bytes, bytes), quad.xyz);
    }
  }
  return quad;
}

void store_within(Block x, int row, int column, int bytes, vec4 quad) {
  if (row >= x.rows || column >= x.columns) return;
  const Address to = place_of(x.start, row, column, bytes);
  if (is_whole_quad(x, column, to, bytes)) {
    store_quad(to, bytes, quad);
    return;
  }
  [[dont_unroll]] for (int i = 0; i < min(x.columns - column, 4); ++i, quad = quad.yzwx) {
    if (bytes == 4) {
      Floats(to).at[i] = quad.x;
    } else {
      Shorts(to).at[i] = uint16_t(narrow(quad).x);
    }
  }
}

/// Eight bfloat16 items, as they are in memory.
uvec4 fetch_octet(Block x, int row, int column) {
  if (ragged) {
    return uvec4(narrow(load_within(x, row, column, 2)),
                 narrow(load_within(x, row, column + 4, 2)));
  }
  uvec4 octet = uvec4(0);
  if (row < x.rows && column < x.columns) octet = Words4(place_of(x.start, row, column, 2)).at[0];
  return octet;
}

#endif
