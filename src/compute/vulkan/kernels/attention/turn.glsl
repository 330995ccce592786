#ifndef HEARTH_VULKAN_TURN_GLSL
#define HEARTH_VULKAN_TURN_GLSL

// A workgroup's head in shared memory, and its Walsh-Hadamard transform: see KvFormat::Int8.

shared float head_items[512];

/// It is its own inverse, and has a barrier at each end.
void turn_head(int padded_size) {
  const int block = padded_size & -padded_size;
  for (int span = 1; span < block; span *= 2) {
    const float gain = span == 1 ? inversesqrt(float(block)) : 1;
    barrier();
    for (int pair = thread_index(); pair < padded_size / 2; pair += threads) {
      const int low = 2 * pair - (pair & (span - 1));
      const float a = gain * head_items[low], b = gain * head_items[low + span];
      head_items[low] = a + b;
      head_items[low + span] = a - b;
    }
  }
  barrier();
}

#endif
