#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "train/backend/vulkan/kernels/attention/roles.glsl"
#include "train/backend/vulkan/kernels/halves/matrices.glsl"

// Attention with cooperative matrices. A subgroup owns one row of them, in registers, and meets
// tiles of 32 rows in shared memory, while the next tile is on its way. Reading the tiles bounds
// it.
//
// Where an item lies in a matrix is unknown. Going back, all is done item by item, with matrices
// that repeat each query's figures. The forward softmax needs whole rows, so its scores go through
// the subgroup's desk: a part of shared memory, in which each lane has a run of one row.

const int block_rows = subgroups * side, tile_rows = 32;
const int head_matrices = head_size / side, tile_matrices = tile_rows / side;
const int row_octets = head_size / 8, tile_stride = row_octets + 1;
const int tile_octets = tile_rows * row_octets,
          thread_octets = (tile_octets + threads - 1) / threads;
const int first_tile = 0, second_tile = tile_rows * tile_stride;

const int desk_columns = 32, float_stride = desk_columns / 4 + 1,
          half_stride = desk_columns / 8 + 1;
const int run_items = desk_columns * side / subgroup_size;

/// Probabilities are multiplied by 2^14 going back. Forward it is 2^8, so that a row's scores may
/// pass the largest that was noted by 6 before the sums must be scaled anew.
const float backward_power = 14, forward_power = 8, headroom = 6;

shared uvec4 cells[2 * second_tile + subgroups * side * float_stride];
shared float tile_log_sums[tile_rows], tile_deltas[tile_rows];
shared float row_log_sums[block_rows], row_deltas[block_rows], row_shrinks[block_rows];
shared float leads[side * side];  // of an item's column over its row

Left own_first[head_matrices], own_second[head_matrices];
Sums sums[head_matrices];
uvec4 first_octets[thread_octets], second_octets[thread_octets];
vec2 fetched_figures;
float largest = far_below, total = 0;

/// The operands' powers of two, and what follows from them.
struct Scales {
  float own_first, own_second, first, second;
  float to_score;  // from a product of firsts
  float to_slope;  // from one of seconds, to that which float16 is sure to hold after the delta
  float delta;
  float result;
} scales;

void find_scales() {
  const vec4 all = Floats4(job.scales).at[0];
  const vec2 of_queries = vec2(all.x, role == role_output ? 1 : all.w), of_keys = all.yz;
  const vec2 own = owns_queries ? of_queries : of_keys, met = owns_queries ? of_keys : of_queries;
  // A product of seconds is below head_size * 2^30, and so is a delta.
  const float to_slope = 1.0 / 65536 / head_size, delta = own.y * met.y * to_slope;
  const float result = needs_d_scores          ? inverse_of(met.x) * inversesqrt(float(head_size))
                       : role == role_d_values ? inverse_of(met.y) / 16384
                                               : inverse_of(met.y);
  scales = Scales(own.x, own.y, met.x, met.y, score_gain() * inverse_of(own.x) * inverse_of(met.x),
                  to_slope, delta, result);
}

int desk() {
  return 2 * second_tile + subgroup_index() * side * float_stride;
}

int run_row() {
  return lane_index() & side - 1;
}

int run_column() {
  return int(gl_SubgroupInvocationID / side) * run_items;
}

int run_of_floats() {
  return desk() + run_row() * float_stride + run_column() / 4;
}

int run_of_halves() {
  return desk() + run_row() * half_stride + run_column() / 8;
}

void load_own(Block x, int first_row, bool is_second) {
  const int run_octets = run_items / 8, turns = head_size / desk_columns;
  uvec4 octets[turns * run_octets];
  UNROLLED(i, turns * run_octets) {
    const int column = i / run_octets * desk_columns + run_column() + i % run_octets * 8;
    octets[i] = fetch_octet(x, first_row + run_row(), column);
  }
  const float scale = is_second ? scales.own_second : scales.own_first;
  UNROLLED(turn, turns) {
    [[unroll]] for (int i = 0; i < run_octets; ++i)
      cells[run_of_halves() + i] = scaled_halves(octets[turn * run_octets + i], scale);
    share_in_subgroup();
    UNROLLED(i, tile_matrices) {
      Left loaded;
      coopMatLoad(loaded, cells, desk() + i * half_cells, half_stride, by_rows);
      if (is_second) {
        own_second[turn * tile_matrices + i] = loaded;
      } else {
        own_first[turn * tile_matrices + i] = loaded;
      }
    }
    share_in_subgroup();
  }
}

/// The row and the octet of a thread's i-th share of a tile.
ivec2 share_of(int i) {
  const uint own = thread_index();
  return ivec2(own / row_octets + i * (threads / row_octets), own % row_octets);
}

bool has_share(int i) {
  return tile_octets % threads == 0 || share_of(i).x < tile_rows;
}

void fetch(Task task, int head, int first_row) {
  const Block first = first_of(task, !owns_queries, head),
              second = second_of(task, !owns_queries, head);
  UNROLLED(i, thread_octets) {
    first_octets[i] = fetch_octet(first, first_row + share_of(i).x, 8 * share_of(i).y);
    second_octets[i] = fetch_octet(second, first_row + share_of(i).x, 8 * share_of(i).y);
  }
  if (!owns_queries && thread_index() < tile_rows)
    fetched_figures = load_figures(task, head, first_row + thread_index());
}

void stage() {
  UNROLLED(i, thread_octets) {
    if (!has_share(i)) continue;
    const int cell = share_of(i).x * tile_stride + share_of(i).y;
    cells[first_tile + cell] = scaled_halves(first_octets[i], scales.first);
    cells[second_tile + cell] = scaled_halves(second_octets[i], scales.second);
  }
  if (owns_queries || thread_index() >= tile_rows) return;
  tile_log_sums[thread_index()] = fetched_figures.x - (needs_d_scores ? 0 : backward_power);
  tile_deltas[thread_index()] = fetched_figures.y * scales.delta;
}

/// Of the owned rows with the j-th row of matrices in a tile.
Sums products(int j, bool of_seconds) {
  Sums found = Sums(0);
  UNROLLED(i, head_matrices) {
    const int cell =
        (of_seconds ? second_tile : first_tile) + j * side * tile_stride + i * half_cells;
    Right met;
    coopMatLoad(met, cells, cell, tile_stride, by_columns);
    if (of_seconds) {
      found = coopMatMulAdd(own_second[i], met, found);
    } else {
      found = coopMatMulAdd(own_first[i], met, found);
    }
  }
  return found;
}

float largest_in_row(float x) {
  for (int gap = side; gap < subgroup_size; gap *= 2) x = max(x, subgroupShuffleXor(x, gap));
  return x;
}

float sum_in_row(float x) {
  for (int gap = side; gap < subgroup_size; gap *= 2) x += subgroupShuffleXor(x, gap);
  return x;
}

void note_largest(float top) {
  const float shrink = exp2(largest - top);
  largest = top;
  total *= shrink;
  if (lane_index() < side) row_shrinks[subgroup_index() * side + lane_index()] = shrink;
  share_in_subgroup();
  Sums shrinks;
  coopMatLoad(shrinks, row_shrinks, subgroup_index() * side, 0, by_columns);
  UNROLLED(i, head_matrices) {
    sums[i] = sums[i] * shrinks;
  }
}

/// Leaves the weights of the tile's rows on the desk. Its first row is `ahead` of the first owned.
void find_running_weights(int ahead, bool at_edge) {
  for (int j = 0; j < tile_matrices; j += hidden_one)
    coopMatStore(products(j, false), cells, desk() + j * float_cells, float_stride, by_rows);
  share_in_subgroup();
  vec4 scores[run_items / 4];
  [[unroll]] for (int i = 0; i < run_items / 4; ++i)
    scores[i] = scales.to_score * uintBitsToFloat(cells[run_of_floats() + i]);
  share_in_subgroup();
  if (at_edge) {
    [[unroll]] for (int i = 0; i < run_items; ++i) {
      if (!meets(ahead + run_column() + i - run_row())) scores[i / 4][i % 4] = 2 * far_below;
    }
  }
  vec4 tops = scores[0];
  [[unroll]] for (int i = 1; i < run_items / 4; ++i)
    tops = max(tops, scores[i]);
  const float top = largest_in_row(max(max(tops.x, tops.y), max(tops.z, tops.w)));
  if (subgroupAny(top > largest + headroom)) note_largest(max(top, largest));

  const float offset = largest - forward_power;
  [[unroll]] for (int i = 0; i < run_items / 8; ++i) {
    const vec4 low = exp2(scores[2 * i] - offset), high = exp2(scores[2 * i + 1] - offset);
    total += dot(low + high, vec4(1));
    cells[run_of_halves() + i] =
        uvec4(pack_halves(low.xy), pack_halves(low.zw), pack_halves(high.xy), pack_halves(high.zw));
  }
}

void find_backward_weights(int j, int ahead, bool at_edge) {
  Sums weights = products(j, false), log_sums, slopes, deltas;
  if (needs_d_scores) slopes = products(j, true);
  if (owns_queries) {
    coopMatLoad(log_sums, row_log_sums, subgroup_index() * side, 0, by_columns);
    coopMatLoad(deltas, row_deltas, subgroup_index() * side, 0, by_columns);
  } else {
    coopMatLoad(log_sums, tile_log_sums, j * side, 0, by_rows);
    if (needs_d_scores) coopMatLoad(deltas, tile_deltas, j * side, 0, by_rows);
  }
  [[unroll]] for (int i = 0; i < weights.length(); ++i) {
    weights[i] = exp2(scales.to_score * weights[i] - log_sums[i]);
    if (needs_d_scores) weights[i] *= scales.to_slope * slopes[i] - deltas[i];
  }
  if (at_edge) {
    Sums lead;
    coopMatLoad(lead, leads, 0, side, by_rows);
    [[unroll]] for (int i = 0; i < weights.length(); ++i)
      weights[i] = meets(ahead + j * side + int(lead[i])) ? weights[i] : 0;
  }
  coopMatStore(HalfSums(weights), cells, desk() + j * half_cells, half_stride, by_rows);
}

void meet_tile(int ahead) {
  const int least = ahead - (side - 1), most = ahead + tile_rows - 1;
  if (most < reach().x || least > reach().y) return;
  const bool at_edge = least < reach().x || most > reach().y;
  if (role == role_output) {
    find_running_weights(ahead, at_edge);
  } else {
    for (int j = 0; j < tile_matrices; j += hidden_one) find_backward_weights(j, ahead, at_edge);
  }
  share_in_subgroup();
  for (int j = 0; j < tile_matrices; j += hidden_one) {
    const int start = (needs_d_scores ? first_tile : second_tile) + j * side * tile_stride;
    Left weights;
    coopMatLoad(weights, cells, desk() + j * half_cells, half_stride, by_rows);
    UNROLLED(i, head_matrices) {
      Right met;
      coopMatLoad(met, cells, start + i * half_cells, tile_stride, by_rows);
      sums[i] = coopMatMulAdd(weights, met, sums[i]);
    }
  }
}

void give_result(Task task, int first_row) {
  const int row = first_row + run_row();
  // The delta's scale is undone apart, since with the others it could leave float32's range.
  float gain = needs_d_scores ? inverse_of(scales.delta) : 1;
  if (role == role_output) {
    total = sum_in_row(total);
    gain = 1 / total;
    if (row < job.context && run_column() == 0)
      figures_of(job.log_sums, task, task.head).at[row] = largest - forward_power + log2(total);
  }
  UNROLLED(turn, head_size / desk_columns) {
    UNROLLED(i, tile_matrices) {
      coopMatStore(sums[turn * tile_matrices + i], cells, desk() + i * float_cells, float_stride,
                   by_rows);
    }
    share_in_subgroup();
    for (int i = 0; i < run_items / 4 && row < job.context; i += 2) {
      const vec4 low = scales.result * uintBitsToFloat(cells[run_of_floats() + i]);
      const vec4 high = scales.result * uintBitsToFloat(cells[run_of_floats() + i + 1]);
      const int column = turn * desk_columns + run_column() + 4 * i;
      Words4(place_of(result_of(task).start, row, column, 2)).at[0] =
          uvec4(narrow(gain * low), narrow(gain * high));
    }
    share_in_subgroup();
  }
}

void main() {
  const Task task = find_task(block_rows);
  if (task.sequence >= job.sequences) return;
  const ivec2 tiles = tiles_met(task, block_rows, tile_rows);
  const int own_row = task.first_row + subgroup_index() * side;
  fetch(task, streamed_head(task, 0), tiles.x * tile_rows);

  find_scales();
  load_own(first_of(task, owns_queries, task.head), own_row, false);
  if (needs_d_scores) load_own(second_of(task, owns_queries, task.head), own_row, true);
  if (role == role_d_queries && thread_index() < block_rows) {
    const vec2 figures = load_figures(task, task.head, task.first_row + thread_index());
    row_log_sums[thread_index()] = figures.x;
    row_deltas[thread_index()] = figures.y * scales.delta;
  }
  for (int i = thread_index(); i < side * side; i += threads) leads[i] = i % side - i / side;
  UNROLLED(i, head_matrices) {
    sums[i] = Sums(0);
  }

  for (int head = 0, tile = 0; head < streamed_heads();) {
    const int ahead = (tiles.x + tile) * tile_rows - own_row;
    stage();
    barrier();
    if (++tile == tiles.y) tile = 0, ++head;
    if (head < streamed_heads())
      fetch(task, streamed_head(task, head), (tiles.x + tile) * tile_rows);
    meet_tile(ahead);
    barrier();
  }
  give_result(task, own_row);
}
