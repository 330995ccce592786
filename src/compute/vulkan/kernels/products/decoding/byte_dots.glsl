#ifndef HEARTH_VULKAN_BYTE_DOTS_GLSL
#define HEARTH_VULKAN_BYTE_DOTS_GLSL

// Decoding with quantized weights and 8-bit activations. Memory bounds large matrices, and latency
// small ones. The includer defines dot_runs(), the exact product of two runs of codes.
//
// There are only as many workgroups as can run at once, and each norms and rounds the input into
// shared memory for itself, which saves a launch. It asks for its first weights before that. An
// input too wide for shared memory passes through it in slabs.
//
// A team of lanes has two weight rows at a time. Its lanes take turns at their units, straight
// from memory, and unpack each once for all of the tile's tokens.

#include "compute/vulkan/kernels/products/decoding/tile.glsl"

layout(constant_id = 5) const int slab_passes = 1;  // in a pass, each thread rounds a run

const int streams = byte_streams;
const int columns = streams / column_streams;
const int slab_units = slab_passes * threads / unit_runs;

// Neighbouring units' runs are neighbours, and the odd size keeps alternating runs in different
// banks.
const int plane = slab_units + 1;
shared uvec4 input_codes[height][unit_runs * plane];
shared vec2 input_factors[height][unit_runs * plane];  // the scale, and the sum of scale * code
shared float input_squares[height][subgroups];

uint place_of(uint run) {
  return run % unit_runs * plane + run / unit_runs;
}

/// Two lanes' runs share a scale, as on the CPU.
void round_run(vec4 items[4], int token, uint run) {
  uint top = 0;  // by their bits, so that a NaN wins
  [[unroll]] for (int i = 0; i < run_size; ++i)
    top = max(top, floatBitsToUint(items[i / 4][i % 4]) & 0x7FFFFFFFu);
  precise float scale = uintBitsToFloat(max(top, subgroupShuffleXor(top, 1))) * (1.0 / 127);
  precise float inverse = scale > 1e-37 ? 1 / scale : 0;
  uvec4 codes;
  [[unroll]] for (int i = 0; i < 4; ++i) {
    // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
    precise vec4 shifted = fma(items[i], vec4(inverse), vec4(3 << 22));
    codes[i] = pack32(u8vec4(floatBitsToUint(shifted)));
  }
  precise float sum =
      scale * dot_runs(Q4_0, uvec4[](uvec4(each_byte), uvec4(0)), uvec4[](codes, uvec4(0)), 1);
  input_codes[token][place_of(run)] = codes;
  input_factors[token][place_of(run)] = vec2(scale, sum);
}

/// Each subgroup adds up its squares pass by pass, which is the same order for any size of slab.
void round_slab(Tile tile, int first_unit) {
  const int first = first_unit * unit_runs, runs = job.from.width / run_size;
  const int end = min(first + slab_units * unit_runs, runs);
  [[dont_unroll]] for (int token = 0; token < tile.tokens; ++token) {
    [[dont_unroll]] for (int start = first; start < end; start += threads) {
      const int run = start + thread_index();
      float squares = 0;
      if (start + subgroup_index() * subgroup_size < end) {
        vec4 items[4];
        load_items(tile, token, min(run, end - 1), true, squares, items);
        round_run(items, token, uint(run - first));
      }
      if (job.norm_scale == 0) continue;
      squares = subgroupAdd(run < end ? squares : 0);
      if (lane_index() == 0) {
        precise float sum = (start > 0 ? input_squares[token][subgroup_index()] : 0) + squares;
        input_squares[token][subgroup_index()] = sum;
      }
    }
  }
}

/// Adds one unit's products to a stream's sums, but for its runs from `end` on in the slab.
void multiply_unit(int type, PackedRun fetched[unit_runs], uint unit, uint end,
                   inout float sums[height]) {
  const int sharers = has_paired_runs(type) ? 2 : 1;  // of a scale
  [[unroll]] for (int i = 0; i < unit_runs; i += sharers) {
    const Run first = unpack_run(type, fetched[i], job.grids);
    const Run last = unpack_run(type, fetched[i + sharers - 1], job.grids);
    const uint run = run_number(type, unit, i), place = place_of(run);
    const uint next = place + (sharers - 1) * plane;
    [[unroll]] for (int token = 0; token < height; ++token) {
      const float products =
          dot_runs(type, uvec4[](first.codes, last.codes),
                   uvec4[](input_codes[token][place], input_codes[token][next]), sharers);
      precise vec2 factors = input_factors[token][place];
      if (sharers == 2) factors.y += input_factors[token][next].y;
      precise float sum =
          fma(first.scale * factors.x, products, fma(first.offset, factors.y, sums[token]));
      sums[token] = run < end ? sum : sums[token];
    }
  }
}

/// Lane c of a team writes its column c.
void write_columns(Tile tile, int first_column, int rank, float sums[streams][height],
                   float old[height]) {
  [[unroll]] for (int distance = largest_team / 2; distance > 0; distance /= 2) {
    if (distance >= subgroup_size || distance >= job.team) continue;
    [[unroll]] for (int i = 0; i < streams * height; ++i) {
      const float own = sums[i / height][i % height];
      precise float both = own + subgroupShuffleXor(own, distance);
      sums[i / height][i % height] = both;
    }
  }
  if (rank >= columns) return;
  [[unroll]] for (int token = 0; token < height; ++token) {
    vec2 own = vec2(0);
    [[unroll]] for (int i = 0; i < streams; ++i)
      own[i % column_streams] =
          i / column_streams == rank ? sums[i][token] : own[i % column_streams];
    precise float squares = 0;
    if (job.norm_scale != 0) {
      for (int i = 0; i < subgroups; ++i) squares += input_squares[token][i];
    }
    write_item(tile, token, first_column + rank, own, squares, old[token]);
  }
}

/// All teams call this together. `is_first` says that shared memory holds no input yet.
void multiply_columns(Tile tile, int first_column, bool is_first) {
  const int units = divide_up(job.from.width, unit_size), rank = thread_index() & job.team - 1;
  float sums[streams][height], old[height];
  [[unroll]] for (int token = 0; token < height; ++token) {
    old[token] = rank < columns ? old_item(tile, token, first_column + rank) : 0;
    [[unroll]] for (int i = 0; i < streams; ++i)
      sums[i][token] = 0;
  }
  int slab = -slab_units;  // its first unit
  [[dont_unroll]] for (int start = 0; start < units; start += job.team) {
    const uint unit = uint(min(start + rank, units - 1));
    PackedRun fetched[streams][unit_runs];
    [[unroll]] for (int i = 0; i < streams; ++i) {
      const Address row = stream_row(tile, first_column, i);
      [[unroll]] for (int run = 0; run < unit_runs; ++run)
        fetched[i][run] = fetch_unit_run(type_of(i), row, unit, run);
    }
    if (start == slab + slab_units) {
      slab = start;
      if (is_first || units > slab_units) {
        if (!is_first || start > 0) barrier();
        round_slab(tile, slab);
        barrier();
      }
    }
    const uint end = uint(job.from.width / run_size - slab * unit_runs);
    [[unroll]] for (int i = 0; i < streams; ++i)
      multiply_unit(type_of(i), fetched[i], uint(start - slab + rank), end, sums[i]);
  }
  write_columns(tile, first_column, rank, sums, old);
}

void main() {
  const Tile tile = own_tile();
  if (tile.matrix < 0) return;
  const int shift = findLSB(job.team), block_columns = (threads >> shift) * columns;
  const int start = int(gl_WorkGroupID.x) * block_columns;
  [[dont_unroll]] for (int block = start; block < job.to.to.width;
                       block += int(gl_NumWorkGroups.x) * block_columns) {
    multiply_columns(tile, block + (thread_index() >> shift) * columns, block == start);
  }
}

#endif
