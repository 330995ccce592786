#include <algorithm>
#include <cstddef>

#include "compute/random.h"
#include "compute/vulkan/context.h"
#include "compute/vulkan/kernels/sampling/jobs.h"

// Four kernels make a draw, and nothing is sorted. In the first three a workgroup takes a slice of
// the vocabulary: they find the best logit, count the tokens into bins by how far they lie behind
// it, and hold the draw among those whose bins are sure to pass top-k and top-p. That leaves the
// few bins in which a cut-off may fall, for one workgroup to settle. Score takes slices too, and
// then merges them. The launches bound both.

namespace hearth::vulkan {
namespace {

// The shaders declare these again.
static_assert(no_token == Sample::no_token && max_alternatives == Score::max_alternatives);
static_assert(max_noise_gap == 19.5F);
static_assert(sizeof(SampleSettings) == 72 && offsetof(SampleSettings, temperature) == 40);
static_assert(sizeof(LogitBias) == 8 && sizeof(ScoreQuery) == 12 && sizeof(ScoredToken) == 8);
static_assert(sizeof(SampleSlice) == 4 * sizeof(uint64_t));
static_assert(sizeof(SampleTally) == (3 * sample_bins + 1) * sizeof(uint32_t));
static_assert(sizeof(ScoreSlice) == (max_alternatives + 1) * sizeof(uint64_t));

constexpr int max_draws_at_once = max_decoding_rows;  // each takes 12 bytes of scratch a token
constexpr int max_queries_at_once = 256;

}  // namespace

void run(Context& context, const Sample& op) {
  if (op.count == 0) return;
  const int at_once = std::min(op.count, max_draws_at_once);
  const int slices = divide_up(op.logits.width, slice_tokens);
  const size_t tokens = static_cast<size_t>(at_once) * op.logits.width;
  const size_t slices_bytes = sizeof(SampleSlice) * at_once * slices;
  const Address sums = context.scratch(GroupsScratch, slices_bytes + sizeof(SampleTally) * at_once);
  SampleJob job{.logits = view(op.logits),
                .biases = address(op.biases),
                .recent = address(op.recent),
                .masks = address(op.masks),
                .adjusted = context.scratch(IntermediateScratch, sizeof(uint32_t) * tokens),
                .candidates = context.scratch(OperandScratch, sizeof(uint64_t) * tokens),
                .slices = sums,
                .tallies = sums + slices_bytes,
                .slice_count = slices};
  for (int first = 0; first < op.count; first += at_once) {
    const int draws = std::min(at_once, op.count - first);
    job.settings = address(op.settings + first);
    job.to = address(op.out + first);
    for (const std::string_view shader : {"sample_adjust", "sample_count", "sample_draw"})
      context.launch({shader, sampling_threads}, {slices, draws}, job);
    context.launch({"sample_settle", sampling_threads}, {1, draws}, job);
  }
}

void run(Context& context, const Score& op) {
  if (op.count == 0) return;
  const int at_once = std::min(op.count, max_queries_at_once);
  const int slices = divide_up(op.logits.width, slice_tokens);
  ScoreJob job{
      .logits = view(op.logits),
      .tokens = address(op.tokens),
      .slices = context.scratch(IntermediateScratch, sizeof(ScoreSlice) * at_once * slices),
      .slice_count = slices};
  for (int first = 0; first < op.count; first += at_once) {
    const int queries = std::min(at_once, op.count - first);
    job.queries = address(op.queries + first);
    job.to = address(op.out + static_cast<size_t>(first) * Score::answer_size);
    context.launch({"score_slices", sampling_threads}, {slices, queries}, job);
    context.launch({"score_merge", sampling_threads}, {1, queries}, job);
  }
}

}  // namespace hearth::vulkan
