#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/heads/jobs.h"
#include "train/backend/vulkan/kernels/quads.glsl"

// The rotation and norm of queries and keys, or the way back through them. A lane holds every
// fourth quad of its head, so an item's partner is in the same lane. Memory bounds it.

JOB(TurnHeadsJob);
layout(constant_id = 5) const int head_size = 128;

const int lane_quads = head_size / 4 / head_lanes;
vec4 held[lane_quads];

int column_in_head(int quad) {
  return 4 * (quad * head_lanes + lane_index() % head_lanes);
}

/// Forward an item is multiplied by its own sine, and on the way back by its partner's.
void turn(int position, bool goes_back) {
  if (!exists(job.cosines)) return;
  vec4 sines[lane_quads], given[lane_quads];
  [[unroll]] for (int i = 0; i < lane_quads; ++i) {
    sines[i] = load_floats(job.sines, position, column_in_head(i));
    given[i] = goes_back ? held[i] * sines[i] : held[i];
  }
  [[unroll]] for (int i = 0; i < lane_quads; ++i) {
    const vec4 partner = job.pairs_halves != 0 ? given[i ^ lane_quads / 2] : given[i].yxwz;
    held[i] = held[i] * load_floats(job.cosines, position, column_in_head(i)) +
              (goes_back ? partner : partner * sines[i]);
  }
}

void normalize_head(int row, int head) {
  float squares = 0;
  [[unroll]] for (int i = 0; i < lane_quads; ++i)
    squares += dot(held[i], held[i]);
  const float inverse_rms = inversesqrt(sum_over_four_lanes(squares) / head_size + job.epsilon);
  [[unroll]] for (int i = 0; i < lane_quads; ++i)
    held[i] *= inverse_rms;
  if (lane_index() % head_lanes == 0) floats_of(job.inverse_rms, row).at[head] = inverse_rms;
}

void go_back_through_norm(int row, int head) {
  vec4 normed[lane_quads];
  float along = 0;
  [[unroll]] for (int i = 0; i < lane_quads; ++i) {
    normed[i] = load(job.qkv, row, head * head_size + column_in_head(i));
    along += dot(held[i], normed[i]);
  }
  along = sum_over_four_lanes(along) / head_size;
  const float inverse_rms = floats_of(job.inverse_rms, row).at[head];
  [[unroll]] for (int i = 0; i < lane_quads; ++i)
    held[i] = (held[i] - normed[i] * along) * inverse_rms;
}

void main() {
  const int index = flat_group() * (threads / head_lanes) + thread_index() / head_lanes;
  const int row = index / job.heads, head = index - row * job.heads;
  if (row >= job.rows) return;
  const bool goes_back = exists(job.d_qkv), has_norm = exists(job.inverse_rms);
  View changed = job.qkv;
  if (goes_back) changed = job.d_qkv;
  [[unroll]] for (int i = 0; i < lane_quads; ++i)
    held[i] = load(changed, row, head * head_size + column_in_head(i));
  if (has_norm && goes_back) go_back_through_norm(row, head);
  turn(row % job.context, goes_back);
  if (has_norm && !goes_back) normalize_head(row, head);
  [[unroll]] for (int i = 0; i < lane_quads; ++i)
    store(changed, row, head * head_size + column_in_head(i), held[i]);
}
