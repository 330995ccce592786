#ifndef HEARTH_VULKAN_PAGING_GLSL
#define HEARTH_VULKAN_PAGING_GLSL

// Where a row lies in its sequence, as in compute/operations.h.

#include "compute/vulkan/kernels/attention/jobs.h"

const int page_tokens = 64;

struct Place {
  int page_table;
  int index;
  int tokens;  // the length, which GLSL keeps as a name
};

Place place_of(CacheView cache, int row) {
  Ints places = Ints(cache.places);
  return Place(places.at[3 * row], places.at[3 * row + 1], places.at[3 * row + 2]);
}

int padded(int head_size) {
  return (head_size + 15) & ~15;
}

#endif
