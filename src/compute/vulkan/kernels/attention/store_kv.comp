#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/kernels/attention/pages.glsl"
#include "compute/vulkan/kernels/attention/turn.glsl"
#include "compute/vulkan/runtime/reduce.glsl"

// A workgroup takes one head of q, k or v of one row through shared memory. Latency bounds it, so
// all that it reads is asked for at the start.

JOB(StoreKvJob);
layout(constant_id = 3) const int head_room = 128;

const int thread_items = (head_room + threads - 1) / threads;

/// Item i becomes cosine * itself + sine * its partner.
struct Rotation {
  int partner;
  float cosine, sine;
};

Rotation rotation_of(int row, int i) {
  const int pairs = job.angles.width / 2;
  i = min(i, 2 * pairs - 1);
  const bool adjacent = (job.flags & adjacent_pairs_flag) != 0;
  const bool second = adjacent ? (i & 1) != 0 : i >= pairs;
  const int pair = adjacent ? i / 2 : second ? i - pairs : i;
  const int reach = adjacent ? 1 : pairs;
  Floats angles = row_of(job.angles, row);
  return Rotation(second ? i - reach : i + reach, angles.at[pair], angles.at[pairs + pair]);
}

int own_item(int n) {
  return n * threads + thread_index();
}

/// Leaves the head in head_items, with zeros after it.
void norm_and_rotate(HeadsView heads, Floats from, int row, int rotated) {
  const int size = job.cache.size;
  float items[thread_items], scales[thread_items];
  Rotation rotations[thread_items];
  [[unroll]] for (int n = 0; n < thread_items; ++n)
    items[n] = from.at[min(own_item(n), size - 1)];
  if (heads.norm_scale != 0) {
    [[unroll]] for (int n = 0; n < thread_items; ++n)
      scales[n] = Floats(heads.norm_scale).at[min(own_item(n), size - 1)];
  }
  if (rotated > 0) {
    [[unroll]] for (int n = 0; n < thread_items; ++n)
      rotations[n] = rotation_of(row, own_item(n));
  }

  float squares = 0;
  [[unroll]] for (int n = 0; n < thread_items; ++n) {
    if (own_item(n) >= size) items[n] = 0;
    squares = fma(items[n], items[n], squares);
  }
  if (heads.norm_scale != 0) {
    const float gain = inversesqrt(workgroup_sum(squares) / size + heads.epsilon);
    [[unroll]] for (int n = 0; n < thread_items; ++n)
      items[n] *= gain * scales[n];
  }
  if (rotated > 0) {
    [[unroll]] for (int n = 0; n < thread_items; ++n)
      head_items[own_item(n)] = items[n];
    barrier();
    [[unroll]] for (int n = 0; n < thread_items; ++n) {
      const Rotation by = rotations[n];
      const float sine = by.partner > own_item(n) ? -by.sine : by.sine;
      if (own_item(n) < rotated) items[n] = fma(items[n], by.cosine, sine * head_items[by.partner]);
    }
    barrier();
  }
  [[unroll]] for (int n = 0; n < thread_items; ++n)
    head_items[own_item(n)] = items[n];
  barrier();
}

/// A head that is not finite gets a scale of NaN.
void store_codes(Address page, int index) {
  const float largest_float = uintBitsToFloat(0x7F7FFFFFu);
  const int size = padded(job.cache.size);
  turn_head(size);
  float largest = 0;
  for (int i = thread_index(); i < size; i += threads)
    largest = max(largest, is_finite(head_items[i]) ? abs(head_items[i]) : largest_float);
  largest = workgroup_max(largest);
  const float scale = largest / 127;
  if (thread_index() == 0) {
    Words(token_scale(job.cache, page, index)).at[0] =
        largest < largest_float ? floatBitsToUint(scale) : 0x7FC00000u;
  }
  for (int word = thread_index(); word < size / 4; word += threads) {
    uint codes = 0;
    for (int i = 0; i < 4; ++i) {
      const int code = scale > 1e-37 ? int(roundEven(head_items[4 * word + i] / scale)) : 0;
      codes |= uint(code & 0xFF) << 8 * i;
    }
    Words(token_items(job.cache, page, index)).at[word] = codes;
  }
}

void store_floats(Address page, int index) {
  Words to = Words(token_items(job.cache, page, index));
  for (int word = thread_index(); word < token_bytes(job.cache) / 4; word += threads) {
    to.at[word] = item_bytes == 4
                      ? floatBitsToUint(head_items[word])
                      : pack_saturating(vec2(head_items[2 * word], head_items[2 * word + 1]));
  }
}

void main() {
  const int task = int(gl_WorkGroupID.x), row = int(gl_WorkGroupID.y);
  const bool is_query = task < job.query_heads;
  const bool is_value = task >= job.query_heads + job.cache.heads;
  const int head = is_query ? task : (task - job.query_heads) % job.cache.heads;
  const bool has_gate = is_query && (job.flags & gated_queries_flag) != 0;
  HeadsView heads = job.k;
  if (is_query) heads = job.q;
  if (is_value) heads = job.v;
  Floats from = Floats(advance(heads.data, row, 4 * heads.stride) +
                       uint(4 * head * (has_gate ? 2 : 1) * job.cache.size));

  const Place place = place_of(job.cache, row);
  Address page = key_page(job.cache, place.page_table, place.index, head);
  norm_and_rotate(heads, from, row, is_value ? 0 : job.angles.width / 2 * 2);
  if (is_query) {
    for (int i = thread_index(); i < job.cache.size; i += threads) from.at[i] = head_items[i];
    return;
  }
  if (is_value) page = value_page(job.cache, page);
  if (item_bytes == 1) {
    store_codes(page, place.index);
  } else {
    store_floats(page, place.index);
  }
}
