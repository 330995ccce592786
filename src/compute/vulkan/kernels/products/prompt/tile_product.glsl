#ifndef HEARTH_VULKAN_PROMPT_TILE_PRODUCT_GLSL
#define HEARTH_VULKAN_PROMPT_TILE_PRODUCT_GLSL

// The course of a tile. While one step is multiplied, the next is on its way to registers. The
// third direction of the launch splits the steps into parts.

#include "compute/vulkan/kernels/products/prompt/tile_factors.glsl"
#include "compute/vulkan/kernels/products/prompt/tile_output.glsl"

// The shader defines these.
void clear_sums();
void multiply_stage();
void stage_sums(int strip);

void main() {
  place_tile();
  if (tile.count == 0) return;
  list_rows();
  locate_factors();

  const int part = int(gl_WorkGroupID.z), parts = int(gl_NumWorkGroups.z);
  const int first = part * job.operand.steps / parts, end = (part + 1) * job.operand.steps / parts;
  fetch_factors(first);
  clear_sums();
  [[dont_unroll]] for (int step = first; step < end; ++step) {
    unpack_factors();
    barrier();
    stage_factors();
    barrier();
    if (step + 1 < end) fetch_factors(step + 1);
    multiply_stage();
  }

  // Registers cannot be indexed, and one copy of the output's code is enough.
  [[dont_unroll]] for (int strip = 0; strip * strip_rows < tile.count; ++strip) {
    barrier();
    [[unroll]] for (int i = 0; i < strips; ++i) {
      if (i == strip) stage_sums(i);
    }
    barrier();
    write_strip(strip);
  }
}

#endif
