#ifndef HEARTH_VULKAN_SCORE_GLSL
#define HEARTH_VULKAN_SCORE_GLSL

// The job of Score's kernels. A workgroup's y is its query.

#include "compute/vulkan/kernels/sampling/ranking.glsl"

JOB(ScoreJob);

struct ScoreQuery {
  int row, token_at, alternatives;
};
VIEW(ScoreQueries, ScoreQuery, 4);

/// ScoreSlice, with the padding at its end.
const int score_slice_bytes = 8 * (max_alternatives + 1);
layout(buffer_reference, scalar, buffer_reference_align = 8) buffer ScoreSlicePlace {
  ScoreSlice found;
};

ScoreQuery own_query() {
  return ScoreQueries(job.queries).at[gl_WorkGroupID.y];
}

ScoreSlicePlace slice_at(int index) {
  const int slice = int(gl_WorkGroupID.y) * job.slice_count + index;
  return ScoreSlicePlace(advance(job.slices, slice, score_slice_bytes));
}

#endif
