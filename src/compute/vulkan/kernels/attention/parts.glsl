#ifndef HEARTH_VULKAN_PARTS_GLSL
#define HEARTH_VULKAN_PARTS_GLSL

// How decoding cuts a row's keys into parts. The cuts depend on the row's own keys alone.

#include "compute/vulkan/kernels/attention/attend.glsl"

int step_count(KeyRange keys) {
  return divide_up(keys.end, job.part_step) - keys.begin / job.part_step;
}

int steps_per_part(KeyRange keys) {
  return divide_up(step_count(keys), job.max_parts);
}

int part_count(KeyRange keys) {
  return divide_up(step_count(keys), steps_per_part(keys));
}

/// Empty for a part that is not needed.
KeyRange part_of(KeyRange keys, int part) {
  const int size = steps_per_part(keys) * job.part_step;
  const int begin = keys.begin / job.part_step * job.part_step + part * size;
  return KeyRange(max(keys.begin, begin), min(keys.end, begin + size));
}

Address part_address(int row, int query_head, int part) {
  const int query = row * job.cache.heads * job.group + query_head;
  return advance(job.parts, query * job.max_parts + part, 4 * (padded(job.cache.size) + 4));
}

Floats2 part_statistics(Address part) {
  return Floats2(part + uint(4 * padded(job.cache.size)));
}

#endif
