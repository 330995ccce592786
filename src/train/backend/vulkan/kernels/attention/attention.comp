#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/attention/roles.glsl"

// Attention in float32. Four lanes own a row, and each holds every fourth quad of it. They meet
// four rows of a tile at a time. Reading the tile from shared memory bounds it.

const int block_rows = threads / 4, tile_rows = 16;
const int row_quads = head_size / 4, lane_quads = row_quads / 4;

shared vec4 firsts[tile_rows * row_quads], seconds[tile_rows * row_quads];
shared vec2 tile_figures[tile_rows];

vec4 own_first[lane_quads], own_second[lane_quads], sums[lane_quads];
vec2 own_figures;
float largest = far_below, total = 0;

int own_quad(int i) {
  return 4 * i + lane_index() % 4;
}

void stage(Task task, int head, int first_row) {
  const Block first = first_of(task, !owns_queries, head),
              second = second_of(task, !owns_queries, head);
  for (int i = thread_index(); i < tile_rows * row_quads; i += threads) {
    firsts[i] = load_within(first, first_row + i / row_quads, i % row_quads * 4, 4);
    seconds[i] = load_within(second, first_row + i / row_quads, i % row_quads * 4, 4);
  }
  if (!owns_queries && thread_index() < tile_rows)
    tile_figures[thread_index()] = load_figures(task, head, first_row + thread_index());
}

/// Of the owned row with four of the tile's.
vec4 products(int first, bool of_seconds) {
  mat4 parts = mat4(0);
  [[unroll]] for (int i = 0; i < lane_quads; ++i) {
    [[unroll]] for (int j = 0; j < 4; ++j) {
      const int at = (first + j) * row_quads + own_quad(i);
      parts[j] += of_seconds ? own_second[i] * seconds[at] : own_first[i] * firsts[at];
    }
  }
  return sum_over_four_lanes(vec4(1) * parts);
}

/// The softmax so far, against the largest score so far.
vec4 running_weights(vec4 scores, bvec4 met) {
  const vec4 seen = mix(vec4(far_below), scores, met);
  const float top = max(max(seen.x, seen.y), max(seen.z, seen.w));
  if (top > largest) {
    const float shrink = exp2(largest - top);
    [[unroll]] for (int i = 0; i < lane_quads; ++i)
      sums[i] *= shrink;
    total *= shrink;
    largest = top;
  }
  const vec4 weights = exp2(seen - largest);
  total += dot(weights, vec4(1));
  return weights;
}

vec4 backward_weights(int first, vec4 scores, bvec4 met) {
  vec4 log_sums = own_figures.xxxx, deltas = own_figures.yyyy;
  [[unroll]] for (int j = 0; j < (owns_queries ? 0 : 4); ++j) {
    log_sums[j] = tile_figures[first + j].x;
    deltas[j] = tile_figures[first + j].y;
  }
  const vec4 p = exp2(mix(vec4(far_below), scores - log_sums, met));
  return needs_d_scores ? p * (products(first, true) - deltas) : p;
}

void meet_four(int first, int ahead) {
  const bvec4 met = bvec4(meets(ahead), meets(ahead + 1), meets(ahead + 2), meets(ahead + 3));
  if (!any(met)) return;
  const vec4 scores = score_gain() * products(first, false);
  const vec4 weights =
      role == role_output ? running_weights(scores, met) : backward_weights(first, scores, met);
  [[unroll]] for (int i = 0; i < lane_quads; ++i) {
    [[unroll]] for (int j = 0; j < 4; ++j) {
      const int at = (first + j) * row_quads + own_quad(i);
      sums[i] += weights[j] * (needs_d_scores ? firsts[at] : seconds[at]);
    }
  }
}

void main() {
  const Task task = find_task(block_rows);
  if (task.sequence >= job.sequences) return;
  const int row = task.first_row + thread_index() / 4;
  [[unroll]] for (int i = 0; i < lane_quads; ++i) {
    own_first[i] = load_within(first_of(task, owns_queries, task.head), row, 4 * own_quad(i), 4);
    if (needs_d_scores)
      own_second[i] =
          load_within(second_of(task, owns_queries, task.head), row, 4 * own_quad(i), 4);
    sums[i] = vec4(0);
  }
  own_figures = role == role_d_queries ? load_figures(task, task.head, row) : vec2(0);

  const ivec2 tiles = tiles_met(task, block_rows, tile_rows);
  for (int turn = 0; turn < streamed_heads() * tiles.y; ++turn) {
    const int first_row = (tiles.x + turn % tiles.y) * tile_rows;
    stage(task, streamed_head(task, turn / tiles.y), first_row);
    barrier();
    [[dont_unroll]] for (int first = 0; first < tile_rows; first += 4)
      meet_four(first, first_row + first - row);
    barrier();
  }

  if (row >= job.context) return;
  const float gain = role == role_output ? 1 / total
                     : needs_d_scores    ? inversesqrt(float(head_size))
                                         : 1;
  [[unroll]] for (int i = 0; i < lane_quads; ++i)
    store(result_of(task).start, row, 4 * own_quad(i), gain * sums[i]);
  if (role == role_output && own_quad(0) == 0)
    figures_of(job.log_sums, task, task.head).at[row] = largest + log2(total);
}
