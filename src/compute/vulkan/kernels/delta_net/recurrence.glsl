#ifndef HEARTH_VULKAN_DELTA_RECURRENCE_GLSL
#define HEARTH_VULKAN_DELTA_RECURRENCE_GLSL

// The gated delta rule, on a matrix in registers. A few lanes of one subgroup share the keys of a
// pair of values, so a token meets no barrier.

#include "compute/vulkan/kernels/delta_net/step.glsl"

layout(constant_id = 3) const int key_lanes = 4;
layout(constant_id = 4) const int batch_tokens = 8;

const int pair_lanes = subgroup_size / key_lanes;
const int key_fours = padded_keys / 4;
const int lane_fours = key_fours / key_lanes;

/// For each token of a batch: its query and then its key, both normed.
shared vec4 staged_keys[batch_tokens * 2 * key_fours];
/// The share of the matrix that it keeps, and beta.
shared vec2 staged_shares[batch_tokens];

/// This lane's keys come in fours, which alternate with those of the other lanes.
vec2 matrix[4 * lane_fours];

int key_lane() {
  return int(gl_SubgroupInvocationID / uint(pair_lanes));
}

/// Within the workgroup.
int own_pair() {
  return subgroup_index() * pair_lanes + int(gl_SubgroupInvocationID % uint(pair_lanes));
}

/// How far item i of `matrix` lies after this lane's first key.
int key_offset(int i) {
  return i / 4 * 4 * key_lanes + i % 4;
}

Floats2 own_items(Address state, int value) {
  const int row = value / delta_block * key_size() + 4 * key_lane();
  return Floats2(advance(state, row * delta_block + (value & (delta_block - 1)), 4));
}

/// `value` is the first of this lane's pair. What does not exist is zero.
void load_matrix(Address state, int value, bool exists) {
  Floats2 items = own_items(state, value);
  const int keys_left = exists && value < padded_values() ? key_size() - 4 * key_lane() : 0;
  [[unroll]] for (int i = 0; i < 4 * lane_fours; ++i) {
    matrix[i] = vec2(0);
    if (key_offset(i) < keys_left) matrix[i] = items.at[key_offset(i) * (delta_block / 2)];
  }
}

void store_matrix(Address state, int value) {
  Floats2 items = own_items(state, value);
  const int keys_left = value < padded_values() ? key_size() - 4 * key_lane() : 0;
  [[unroll]] for (int i = 0; i < 4 * lane_fours; ++i) {
    if (key_offset(i) < keys_left) items.at[key_offset(i) * (delta_block / 2)] = matrix[i];
  }
}

/// M^T times a query or a key. All of a pair's lanes get the same bits.
vec2 matrix_times(vec4 fours[lane_fours]) {
  vec2 even = vec2(0), odd = vec2(0);
  [[unroll]] for (int i = 0; i < 4 * lane_fours; i += 2) {
    even = fma(matrix[i], vec2(fours[i / 4][i % 4]), even);
    odd = fma(matrix[i + 1], vec2(fours[i / 4][i % 4 + 1]), odd);
  }
  vec2 sum = even + odd;
  [[unroll]] for (int apart = pair_lanes; apart < subgroup_size; apart *= 2)
    sum += subgroupShuffleXor(sum, apart);
  return sum;
}

/// Takes in a staged token, and returns its output before the norm.
vec2 take_in(int token, vec2 values) {
  vec4 query[lane_fours], key[lane_fours];
  [[unroll]] for (int i = 0; i < lane_fours; ++i) {
    const int four = 2 * token * key_fours + i * key_lanes + key_lane();
    key[i] = staged_keys[four + key_fours];
    query[i] = staged_keys[four];
  }
  const float kept = staged_shares[token].x, beta = staged_shares[token].y;
  const vec2 delta = beta * fma(vec2(-kept), matrix_times(key), values);
  [[unroll]] for (int i = 0; i < 4 * lane_fours; ++i)
    matrix[i] = fma(vec2(key[i / 4][i % 4]), delta, kept * matrix[i]);
  return matrix_times(query);
}

#endif
