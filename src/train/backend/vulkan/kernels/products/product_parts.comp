#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/products/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// Adds the parts of a product's depth, in order, and finishes it. Memory bounds it.

JOB(ProductPartsJob);

#include "train/backend/vulkan/kernels/products/result.glsl"

void main() {
  FOR_QUADS(at, job.extent) {
    const int layer = at.row / job.result.rows, row = at.row - layer * job.result.rows;
    vec4 sums = vec4(0);
    for (int part = layer * job.parts; part < (layer + 1) * job.parts; ++part)
      sums += load_floats(job.sums, part * job.result.rows + row, at.column);
    finish(layer, row, at.column, sums, load_extra(layer, row, at.column));
  }
}
