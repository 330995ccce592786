#ifndef HEARTH_VULKAN_SAMPLE_GLSL
#define HEARTH_VULKAN_SAMPLE_GLSL

// The job of Sample's kernels. A workgroup's y is its draw.

#include "compute/vulkan/kernels/sampling/ranking.glsl"

JOB(SampleJob);

struct ItemRange {
  int first, count;
};

struct SampleSettings {
  int row;
  ItemRange biases, recent;
  float repeat_penalty, presence_penalty, frequency_penalty;
  ItemRange mask;
  float temperature;
  int top_k;
  float top_p, min_p;
  uint64_t seed, position;
};

VIEW(AllSettings, SampleSettings, 8);
VIEW(SampleSlices, SampleSlice, 8);

layout(buffer_reference, scalar, buffer_reference_align = 4) buffer TallyPlace {
  SampleTally sums;
};

int own_draw() {
  return int(gl_WorkGroupID.y);
}

SampleSettings own_settings() {
  return AllSettings(job.settings).at[own_draw()];
}

SampleSlices own_slices() {
  return SampleSlices(advance(job.slices, own_draw() * job.slice_count, 4 * 8));
}

/// A token that is masked has 0.
Words adjusted_logits() {
  return Words(advance(job.adjusted, own_draw(), 4 * job.logits.width));
}

Keys own_candidates() {
  return Keys(advance(job.candidates, own_draw(), 8 * job.logits.width));
}

TallyPlace own_tally() {
  return TallyPlace(advance(job.tallies, own_draw(), 4 * (3 * sample_bins + 1)));
}

/// This thread's part of the slice. A token that is masked or past the end has no key.
void load_keys(out Key keys[own_tokens]) {
  [[unroll]] for (int i = 0; i < own_tokens; ++i) {
    const int token = own_token(i);
    const uint high = adjusted_logits().at[min(token, job.logits.width - 1)];
    keys[i] = high != 0 && token < job.logits.width ? join_halves(high, ~uint(token)) : no_key;
  }
}

#endif
