#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/embedding/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// Memory bounds it.

JOB(EmbedJob);

void main() {
  FOR_QUADS(at, job.extent) {
    const int token = Ints(job.tokens).at[at.row];
    store(job.to, at.row, at.column, token < 0 ? vec4(0) : load(job.table, token, at.column));
  }
}
