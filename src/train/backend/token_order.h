#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>

namespace hearth::train {

/// Fills the two arrays of a TokenOrder.
inline void sort_by_token(std::span<const int32_t> tokens, std::span<int32_t> positions,
                          std::span<int32_t> starts) {
  std::ranges::fill(starts, 0);
  for (const int32_t token : tokens) {
    if (token >= 0) ++starts[token];
  }
  // Each run is filled from its end, which leaves its mark at its start.
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (auto at = static_cast<int32_t>(tokens.size()); at-- > 0;) {
    if (tokens[at] >= 0) positions[--starts[tokens[at]]] = at;
  }
}

}  // namespace hearth::train
