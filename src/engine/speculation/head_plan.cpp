#include "engine/speculation/head_plan.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/strings.h"
#include "engine/footprint.h"

namespace hearth {
namespace {

/// Keeps the notes of a plan that may not be used.
struct HeldNotes final : Progress {
  void note(std::string_view line) override { lines.emplace_back(line); }

  std::vector<std::string> lines;
};

/// Whether the head would be more than a fifth of a cache of experts that it takes its memory from,
/// or the cause of over a quarter of what a GPU leaves to the CPU.
bool crowds_out_too_much(const Manifest& manifest, const Plan& plan) {
  const Share& last = plan.shares.back();
  const uint64_t enough = 4 * draft_head_bytes(manifest);
  if (last.gpu_cache) return last.gpu_cache->room < enough;
  if (last.expert_room) return *last.expert_room < enough;
  const Share& first = plan.shares.front();
  if (!last.offer.is_gpu || first.offer.is_gpu || first.layers.count() == 0) return false;
  return Footprint(manifest, first.offer, plan.options).of({0, first.layers.end}).weights < enough;
}

}  // namespace

uint64_t draft_head_bytes(const Manifest& manifest) {
  uint64_t bytes = 0;
  for (const WeightEntry& weight : manifest.weights)
    bytes += weight.drafts ? weight.stored.bytes() : 0;
  return bytes;
}

PlannedModel plan_either(const ModelChoice& choice, Placement& placement,
                         const EngineOptions& options, Progress& progress) {
  const auto planned = [&](const std::shared_ptr<const Model>& model, Progress& notes) {
    return PlannedModel{model, placement.plan(*model, options, notes)};
  };
  if (!choice.with_head) return planned(choice.plain, progress);
  if (choice.head_is_required) return planned(choice.with_head, progress);
  const Manifest& manifest = choice.with_head->manifest;
  try {
    HeldNotes notes;
    PlannedModel with_head = planned(choice.with_head, notes);
    if (!crowds_out_too_much(manifest, with_head.plan)) {
      for (const std::string& line : notes.lines) progress.note(line);
      return with_head;
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): any other cause comes again below
  }
  PlannedModel plain = planned(choice.plain, progress);
  progress.note(fmt::format("the draft head is left out, to give its {} to the model",
                            format_bytes(draft_head_bytes(manifest))));
  return plain;
}

}  // namespace hearth
