#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/kernels/products/decoding/tile.glsl"

// Decoding with float32 activations: float weights, routers, and all at full precision. A workgroup
// has four weight rows, and a thread one run of each at a time. The input is normed as it is read,
// from the first-level cache. Memory bounds large matrices of floats, and latency a router.

const int columns = float_streams / column_streams;

// Each token's sums are followed by its squares.
shared float subgroup_sums[subgroups][height][float_streams + 1];

float total(int token, int which) {
  precise float sum = 0;
  for (int i = 0; i < subgroups; ++i) sum += subgroup_sums[i][token][which];
  return sum;
}

void main() {
  const Tile tile = own_tile();
  if (tile.matrix < 0) return;
  const int first_column =
      (int(gl_WorkGroupID.z * gl_NumWorkGroups.x + gl_WorkGroupID.x)) * columns;
  const int own_token = thread_index() / columns, own_column = thread_index() % columns;
  const float old = old_item(tile, own_token, first_column + own_column);

  precise float sums[height][float_streams + 1];
  [[unroll]] for (int token = 0; token < height; ++token) {
    [[unroll]] for (int i = 0; i <= float_streams; ++i)
      sums[token][i] = 0;
  }
  [[dont_unroll]] for (int run = thread_index(); run * run_size < job.from.width; run += threads) {
    PackedRun fetched[float_streams];
    [[unroll]] for (int i = 0; i < float_streams; ++i)
      fetched[i] = fetch_run(type_of(i), stream_row(tile, first_column, i), run, job.from.width);
    vec4 items[height][4];
    [[unroll]] for (int token = 0; token < height; ++token) {
      load_items(tile, min(token, tile.tokens - 1), run, !is_float(weight_type),
                 sums[token][float_streams], items[token]);
    }
    [[unroll]] for (int i = 0; i < float_streams; ++i) {
      vec4 weights[4];
      run_weights(type_of(i), fetched[i], job.grids, weights);
      [[unroll]] for (int token = 0; token < height; ++token) {
        [[unroll]] for (int k = 0; k < run_size; ++k)
          sums[token][i] = fma(weights[k / 4][k % 4], items[token][k / 4][k % 4], sums[token][i]);
      }
    }
  }

  [[unroll]] for (int token = 0; token < height; ++token) {
    [[unroll]] for (int i = 0; i <= float_streams; ++i) {
      const float sum = subgroupAdd(sums[token][i]);
      if (lane_index() == 0) subgroup_sums[subgroup_index()][token][i] = sum;
    }
  }
  barrier();
  if (own_token >= height) return;
  const int stream = own_column * column_streams;
  write_item(tile, own_token, first_column + own_column,
             vec2(total(own_token, stream), gated ? total(own_token, stream + 1) : 0),
             total(own_token, float_streams), old);
}
