#pragma once

#include <vector>

#include "models/architecture.h"

namespace hearth::test {

struct NarrowLayer {
  StateSlot::Kind kind;
  int window = 0;  // with a paged slot, this is a sliding window over a flat cache
};

constexpr NarrowLayer paged_layer{StateSlot::Kind::Paged};
constexpr NarrowLayer fixed_layer{StateSlot::Kind::Fixed};

constexpr NarrowLayer ring_layer(int window) {
  return {StateSlot::Kind::Ring, window};
}

/// A model that is little but its state, in any mix of kinds, and so narrow that even the reference
/// device reads thousands of tokens quickly. Its tokenizer is that of the tiny qwen2. The embedding
/// of `damaged_token`, if there is one, is NaN.
Model narrow_model(const std::vector<NarrowLayer>& layers, int damaged_token = -1);

}  // namespace hearth::test
