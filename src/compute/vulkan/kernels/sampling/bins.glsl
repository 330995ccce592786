#ifndef HEARTH_VULKAN_BINS_GLSL
#define HEARTH_VULKAN_BINS_GLSL

// Sums of 64-bit weights over a workgroup, which has a thread for each bin. They are integers, so
// the order of the atomics does not matter.

#include "compute/vulkan/kernels/sampling/ranking.glsl"

/// A 64-bit atomic sum, made of two of 32 bits. It is right once all have been added.
#define ADD_TO_HALVES(high, low, amount)                                    \
  {                                                                         \
    const uint64_t whole = amount;                                          \
    const uint64_t carried = whole + uint64_t(atomicAdd(low, uint(whole))); \
    if (high_half(carried) != 0) atomicAdd(high, high_half(carried));       \
  }

shared uint low_weights[sample_bins];
shared uint high_weights[sample_bins];

void clear_own_bin() {
  low_weights[thread_index()] = high_weights[thread_index()] = 0;
}

void add_to_bin(int bin, uint64_t weight) {
  ADD_TO_HALVES(high_weights[bin], low_weights[bin], weight);
}

uint64_t own_bin() {
  return join_halves(high_weights[thread_index()], low_weights[thread_index()]);
}

// All of a workgroup's threads call the rest together.

/// The sum of the weights of the threads up to this one, and that of all.
uint64_t running_sum(uint64_t weight, out uint64_t total) {
  // Pieces of 22 bits cannot overflow in a subgroup.
  const uvec3 pieces =
      subgroupInclusiveAdd(uvec3(uint(weight), uint(weight >> 22), uint(weight >> 44)) & 0x3FFFFFu);
  uint64_t sum = uint64_t(pieces.x) + (uint64_t(pieces.y) << 22) + (uint64_t(pieces.z) << 44);
  if (lane_index() == subgroup_size - 1) wide_parts[subgroup_index()] = sum;
  barrier();
  total = 0;
  for (int i = 0; i < subgroups; ++i) {
    total += wide_parts[i];
    sum += i < subgroup_index() ? wide_parts[i] : 0ul;
  }
  barrier();
  return sum;
}

uint64_t wide_sum(uint64_t weight) {
  uint64_t total;
  running_sum(weight, total);
  return total;
}

/// The sum of the weights of the bins before `bin`.
uint64_t sum_before(int bin, uint64_t weight) {
  return wide_sum(thread_index() < bin ? weight : 0ul);
}

/// The first bin at which the weights reach `target`, or sample_bins.
int bin_that_reaches(uint64_t weight, uint64_t target) {
  uint64_t total;
  return int(wide_sum(running_sum(weight, total) < target ? 1ul : 0ul));
}

#endif
