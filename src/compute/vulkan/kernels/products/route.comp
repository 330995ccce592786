#version 460
#include "compute/vulkan/runtime/common.glsl"

#include "compute/vulkan/kernels/products/route.h"
#include "compute/vulkan/runtime/reduce.glsl"

// A workgroup a row, bound by latency. The experts are dealt into as many hands as will be chosen.
// None can win that is below the best of every hand, which leaves a few candidates, and a
// candidate's rank is the number of those that beat it.

layout(constant_id = 2) const int turns = 1;  // experts of each thread
JOB(RouteJob);

shared int best_of_hands[threads];
shared ivec2 candidates[turns * threads];  // key and expert
shared int candidate_count;
shared bool is_spoiled;

/// An integer in the order of the floats, with both zeros alike.
int key_of(float logit) {
  const int bits = floatBitsToInt(logit);
  return bits < 0 ? -(bits & 0x7FFFFFFF) : bits;
}

float logit_of(int key) {
  return key < 0 ? -intBitsToFloat(-key) : intBitsToFloat(key);
}

int rank_of(int key, int expert) {
  int rank = 0;
  for (int i = 0; i < candidate_count; ++i) {
    const ivec2 other = candidates[i];
    rank += int(other.x >= key + int(other.y >= expert));
  }
  return rank;
}

void main() {
  const int row = int(gl_WorkGroupID.x), count = job.logits.width, own = thread_index();
  Floats row_logits = row_of(job.logits, row);
  float logits[turns];
  [[unroll]] for (int turn = 0; turn < turns; ++turn) {
    const int expert = min(turn * threads + own, count - 1);
    logits[turn] =
        fma(job.scale, row_logits.at[expert], job.bias != 0 ? Floats(job.bias).at[expert] : 0);
  }
  if (job.shared_weights != 0 && own == threads - 1)
    Floats(job.shared_weights).at[row] = sigmoid(row_logits.at[count]);
  best_of_hands[own] = -0x7FFFFFFF;
  if (own == 0) {
    candidate_count = 0;
    is_spoiled = false;
  }
  barrier();

  // Logits that are not finite make every weight NaN, and the experts are still distinct.
  [[unroll]] for (int turn = 0; turn < turns; ++turn) {
    if (!is_finite(logits[turn])) {
      is_spoiled = true;
      logits[turn] = 0;
    }
    if (turn * threads + own < count)
      atomicMax(best_of_hands[uint(own) % uint(job.used)], key_of(logits[turn]));
  }
  barrier();

  int top = -0x7FFFFFFF, bar = 0x7FFFFFFF;
  for (int hand = 0; hand < job.used; ++hand) {
    top = max(top, best_of_hands[hand]);
    bar = min(bar, best_of_hands[hand]);
  }
  bool is_candidate[turns];
  [[unroll]] for (int turn = 0; turn < turns; ++turn) {
    const ivec2 entry = ivec2(key_of(logits[turn]), turn * threads + own);
    is_candidate[turn] = entry.y < count && entry.x >= bar;
    if (is_candidate[turn]) candidates[atomicAdd(candidate_count, 1)] = entry;
  }
  barrier();

  int ranks[turns];
  float weights[turns], total = 0;
  [[unroll]] for (int turn = 0; turn < turns; ++turn) {
    const int expert = turn * threads + own;
    ranks[turn] = is_candidate[turn] ? rank_of(key_of(logits[turn]), expert) : count;
    weights[turn] = exp(logits[turn] - logit_of(top));
    if (job.renormalize != 0 ? ranks[turn] < job.used : expert < count) total += weights[turn];
  }
  total = workgroup_sum(total);
  [[unroll]] for (int turn = 0; turn < turns; ++turn) {
    if (ranks[turn] >= job.used) continue;
    const int expert = turn * threads + own, pick = row * job.used + ranks[turn];
    const float scale = job.expert_scales != 0 ? Floats(job.expert_scales).at[expert] : 1;
    Ints(job.experts).at[pick] = expert;
    Words(job.weights).at[pick] =
        is_spoiled ? 0x7FC00000u : floatBitsToUint(weights[turn] / total * scale);
  }
}
