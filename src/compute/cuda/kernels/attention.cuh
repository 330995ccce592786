#pragma once

#include "compute/cuda/kernels/kv_cache.cuh"

// Attention runs in two kernels. The first leaves unnormalized sums for each query and each part of
// its keys, and the second merges them. In a prompt there is one part.

namespace hearth::cuda {

/// Keys are taken in tiles that start at multiples of this, so a tile lies in one page.
constexpr int key_tile = 32;

struct KeyRange {
  int begin;
  int end;
};

struct AttentionJob {
  CacheView cache;
  RowsView q;
  int query_stride;  // from head to head
  int query_size;    // before the zeros that pad it
  int group;         // query heads for each K/V head
  float scale;
  int window;
  bool causal;
  int max_parts;

  /// For each [row][K/V head][part][query head of the group]:
  float* values;  // [padded_size], the sum of exp(score - largest) * value
  float2* stats;  // the largest score, and the sum of exp(score - largest)

  HEARTH_DEVICE const float* query(int row, int head, int member) const {
    return q[row] + (head * group + member) * query_stride;
  }

  HEARTH_DEVICE int64_t slot(int row, int head, int part, int member) const {
    return ((static_cast<int64_t>(row) * cache.heads + head) * max_parts + part) * group + member;
  }

  HEARTH_DEVICE KeyRange visible(int row) const {
    const Place place = cache.places[row];
    const int reach = window > 0 ? min(window, place.length) : place.length;
    return {max(0, place.index + 1 - reach),
            causal ? place.index + 1 : min(place.length, place.index + reach)};
  }

  /// The cuts depend on the row's own keys alone.
  HEARTH_DEVICE int tiles_per_part(KeyRange keys) const {
    return divide_up(tile_count(keys), max_parts);
  }
  HEARTH_DEVICE int part_count(KeyRange keys) const {
    return divide_up(tile_count(keys), tiles_per_part(keys));
  }

  /// Empty for a part that is not needed.
  HEARTH_DEVICE KeyRange part_of(KeyRange keys, int part) const {
    const int size = tiles_per_part(keys) * key_tile;
    const int begin = keys.begin / key_tile * key_tile + part * size;
    return {max(keys.begin, begin), min(keys.end, begin + size)};
  }

 private:
  HEARTH_DEVICE static int tile_count(KeyRange keys) {
    return divide_up(keys.end, key_tile) - keys.begin / key_tile;
  }
};

/// The first kernel at fast precision.
void attend_on_tensor_cores(Context& context, const AttentionJob& job);

}  // namespace hearth::cuda
