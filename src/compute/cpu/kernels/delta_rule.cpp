#include "compute/cpu/kernels/kernels.h"
#include "compute/operations.h"

// The gated delta rule. Columns of the matrix never meet, so a block of 32 (16 KB for keys of 128)
// stays in the first-level cache while all the tokens go by. A lane is one column, keys and queries
// are broadcast, and no sum crosses lanes. One pass over the block takes in a token, reads its
// output and looks up the next token's key: four operations for each load and store.
//
// Memory bounds decoding, and arithmetic bounds prompts. The chunked form of the rule would save
// only the decay's multiplication, and its results would depend on where a text is cut.

namespace hearth::cpu::HEARTH_ISA {
namespace {

constexpr int block_columns = DeltaShape::block;
constexpr int block_vectors = block_columns / lanes;

struct BlockRow {
  Floats vector[block_vectors];
};

/// M^T key.
HEARTH_INLINE BlockRow recall(const float* block, const float* key, int key_size) {
  BlockRow sums = {};
  for (int64_t i = 0; i < key_size; ++i) {
    HEARTH_UNROLL for (int v = 0; v < block_vectors; ++v) {
      sums.vector[v] =
          fma(load(block + i * block_columns + v * lanes), splat(key[i]), sums.vector[v]);
    }
  }
  return sums;
}

struct BlockStep {
  const float* from;
  float* to;
  const float* query;
  const float* key;
  const float* next_key;
  float kept;
  const float* upcoming;  // the block after this one
};

/// to = kept * from + key delta^T. Writes to^T query to `out`. Returns to^T next_key, or for the
/// last token asks for the next block instead.
template <bool Last>
HEARTH_INLINE BlockRow update(const BlockStep& step, const BlockRow& delta, int key_size,
                              float* out) {
  BlockRow outputs = {};
  BlockRow recalled = {};
  for (int64_t i = 0; i < key_size; ++i) {
    if constexpr (Last) prefetch(step.upcoming, i * sizeof(BlockRow), sizeof(BlockRow));
    const Floats key = splat(step.key[i]);
    const Floats query = splat(step.query[i]);
    const Floats next_key = splat(step.next_key[i]);
    HEARTH_UNROLL for (int v = 0; v < block_vectors; ++v) {
      const int64_t at = i * block_columns + v * lanes;
      const Floats m = fma(key, delta.vector[v], load(step.from + at) * splat(step.kept));
      store(step.to + at, m);
      outputs.vector[v] = fma(m, query, outputs.vector[v]);
      if constexpr (!Last) recalled.vector[v] = fma(m, next_key, recalled.vector[v]);
    }
  }
  HEARTH_UNROLL for (int v = 0; v < block_vectors; ++v) store(out + v * lanes, outputs.vector[v]);
  return recalled;
}

}  // namespace

[[gnu::flatten]] void convolve(const float* inputs, const float* taps, int stride, float* out) {
  for (int i = 0; i < stride; i += lanes) {
    Floats sum = load(inputs + i) * load(taps + i);
    HEARTH_UNROLL for (int tap = 1; tap < DeltaShape::taps; ++tap) {
      sum = fma(load(inputs + tap * stride + i), load(taps + tap * stride + i), sum);
    }
    store(out + i, sum);
  }
}

[[gnu::flatten]] void delta_rule(const DeltaScan& scan) {
  const int size = scan.key_size;
  for (int column = 0; column < scan.value_size; column += block_columns) {
    const float* from = scan.from + column * size;
    BlockStep step{.from = from,
                   .to = scan.to + column * size,
                   .upcoming = column + block_columns < scan.value_size
                                   ? from + block_columns * size
                                   : scan.upcoming};
    BlockRow recalled = recall(from, scan.tokens + size, size);
    for (int t = 0; t < scan.count; ++t, step.from = step.to) {
      const bool last = t + 1 == scan.count;
      step.query = scan.tokens + t * scan.stride;
      step.key = step.query + size;
      step.next_key = last ? step.key : step.key + scan.stride;
      step.kept = scan.gates[t].kept;
      BlockRow delta;
      HEARTH_UNROLL for (int v = 0; v < block_vectors; ++v) {
        const Floats value = load(step.key + size + column + v * lanes);
        delta.vector[v] =
            fma(recalled.vector[v], splat(-step.kept), value) * splat(scan.gates[t].beta);
      }
      float* out = scan.out + t * scan.stride + column;
      recalled =
          last ? update<true>(step, delta, size, out) : update<false>(step, delta, size, out);
    }
  }
}

}  // namespace hearth::cpu::HEARTH_ISA
