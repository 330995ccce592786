#ifndef HEARTH_VULKAN_REDUCE_GLSL
#define HEARTH_VULKAN_REDUCE_GLSL

// Sums and maxima over a workgroup. All its threads call these together, and all get the result.

shared float subgroup_parts[subgroups];

float workgroup_sum(float x) {
  x = subgroupAdd(x);
  if (subgroups == 1) return x;
  if (lane_index() == 0) subgroup_parts[subgroup_index()] = x;
  barrier();
  float sum = 0;
  for (int i = 0; i < subgroups; ++i) sum += subgroup_parts[i];
  barrier();
  return sum;
}

float workgroup_max(float x) {
  x = subgroupMax(x);
  if (subgroups == 1) return x;
  if (lane_index() == 0) subgroup_parts[subgroup_index()] = x;
  barrier();
  for (int i = 0; i < subgroups; ++i) x = max(x, subgroup_parts[i]);
  barrier();
  return x;
}

#endif
