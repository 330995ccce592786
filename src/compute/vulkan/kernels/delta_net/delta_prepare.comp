#version 460
#define DELTA_JOB DeltaPrepareJob
#include "compute/vulkan/kernels/delta_net/maths.glsl"
#include "compute/vulkan/kernels/delta_net/step.glsl"

// The convolution, norms and shares of a prompt's rows, as if they were all of one sequence: those
// for which that is wrong fall to the walk. A thread has a channel of some rows, and a workgroup a
// query, a key, some values, or all the shares. Memory bounds it.

const int own_rows = delta_prepared_rows;

shared float subgroup_squares[own_rows][subgroups];
shared float gains[own_rows];

int first_row;
float items[own_rows];

Floats row_at(Address rows, int stride, int row) {
  return Floats(advance(rows, min(row, job.step.rows - 1), 4 * stride));
}

void convolve_channel(int column, bool exists) {
  column = exists ? column : 0;
  float raws[delta_history + own_rows];
  [[unroll]] for (int i = 0; i < delta_history + own_rows; ++i)
    raws[i] =
        row_at(job.inputs.qkv, job.inputs.qkv_stride, first_row - delta_history + i).at[column];
  const vec4 taps = Floats4(job.inputs.filters).at[column];
  [[unroll]] for (int i = 0; i < own_rows; ++i)
    items[i] = exists ? convolve(taps, vec4(raws[i], raws[i + 1], raws[i + 2], raws[i + 3])) : 0;
}

void norm_items(int size) {
  [[unroll]] for (int i = 0; i < own_rows; ++i) {
    const float squares = subgroupAdd(items[i] * items[i]);
    if (lane_index() == 0) subgroup_squares[i][subgroup_index()] = squares;
  }
  barrier();
  if (thread_index() < own_rows) {
    float squares = 0;
    for (int i = 0; i < subgroups; ++i) squares += subgroup_squares[thread_index()][i];
    gains[thread_index()] = unit_gain(squares, size);
  }
  barrier();
  [[unroll]] for (int i = 0; i < own_rows; ++i)
    items[i] *= gains[i];
}

void store_items(int column) {
  [[unroll]] for (int i = 0; i < own_rows; ++i) {
    if (first_row + i < job.step.rows) row_of(job.prepared, first_row + i).at[column] = items[i];
  }
}

void prepare_shares() {
  const int count = min(own_rows, job.step.rows - first_row) * value_heads();
  for (int i = thread_index(); i < count; i += threads) {
    const int row = first_row + i / value_heads(), head = i % value_heads();
    const float alpha = row_at(job.inputs.alpha, job.inputs.alpha_stride, row).at[head] +
                        Floats(job.inputs.alpha_bias).at[head];
    const float beta = row_at(job.inputs.beta, job.inputs.beta_stride, row).at[head];
    Floats2(row_address(job.prepared, row)).at[shares_start() / 2 + head] =
        vec2(share_kept(Floats(job.inputs.decay).at[head], alpha), sigmoid(beta));
  }
}

void main() {
  first_row = delta_walked_rows + int(gl_WorkGroupID.y) * own_rows;
  const int part = int(gl_WorkGroupID.x) - 1, own = thread_index();
  if (part < 0) {
    prepare_shares();
  } else if (part < 2 * key_heads()) {
    const int is_key = part & 1;
    convolve_channel((is_key * key_heads() + part / 2) * key_size() + own, own < key_size());
    norm_items(is_key != 0 ? 1 : key_size());
    if (own < padded_keys) store_items(part * padded_keys + own);
  } else {
    const int place = (part - 2 * key_heads()) * threads + own;
    const int head = place / padded_values(), value = place % padded_values();
    if (head >= value_heads()) return;
    convolve_channel(2 * key_heads() * key_size() + head * value_size() + value,
                     value < value_size());
    store_items(values_start() + place);
  }
}
