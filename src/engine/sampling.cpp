#include "engine/sampling.h"

#include <algorithm>

#include "compute/operations.h"

namespace hearth {

Sampling Sampling::defaults_of(const Metadata& metadata) {
  Sampling sampling;
  const auto top_k = metadata.find_integer("general.sampling.top_k", -1, INT32_MAX);
  const auto top_p = metadata.find_number("general.sampling.top_p", 0, 1);
  const auto min_p = metadata.find_number("general.sampling.min_p", 0, 1);
  if (top_k || top_p || min_p) {
    sampling.top_k = std::max<int64_t>(top_k.value_or(0), 0);
    sampling.top_p = top_p.value_or(1);
    sampling.min_p = min_p.value_or(0);
  }
  sampling.temperature =
      metadata.find_number("general.sampling.temp", 0, 100).value_or(sampling.temperature);
  sampling.repeat_penalty =
      metadata.find_number("general.sampling.penalty_repeat", 0.01, 100).value_or(1);
  if (const auto window = metadata.find_integer("general.sampling.penalty_last_n", -1, INT32_MAX)) {
    sampling.penalty_window =
        *window < 0 ? Sample::max_recent : std::min<int64_t>(*window, Sample::max_recent);
  }
  return sampling;
}

}  // namespace hearth
