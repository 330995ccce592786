#include "train/research/series_state.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/strings.h"

namespace hearth::train {
namespace {

constexpr int series_version = 1;

// Each list of fields serves both to read and to write.

void fields(Yardstick& yardstick, auto visit) {
  visit("metric", yardstick.metric);
  visit("data_fingerprint", yardstick.data_fingerprint);
  visit("evaluated_tokens", yardstick.evaluated_tokens);
  visit("device", yardstick.device);
}

void fields(SeriesState& state, auto visit) {
  visit("data", state.data);
  visit("flags", state.flags);
  visit("frozen", state.frozen);
  fields(state.yardstick, visit);
  visit("deadline", state.deadline);
  visit("best_recipe_name", state.best.recipe_name);
  visit("best_recipe_text", state.best.recipe_text);
  visit("best_settings", state.best.settings);
  visit("best_resolved", state.best_resolved);
  visit("best_code", state.best_code);
}

void fields(TrialRecord& trial, auto visit) {
  visit("commit", trial.commit);
  visit("description", trial.description);
  visit("reason", trial.reason);
  visit("scores", trial.scores);
  visit("peak_memory_mib", trial.peak_memory_mib);
}

void read_fields(const Json& json, auto& record) {
  fields(record, [&](const char* key, auto& value) { json.at(key).get_to(value); });
}

Json with_fields(Json json, auto record) {
  fields(record, [&](const char* key, const auto& value) { json[key] = value; });
  return json;
}

TrialRecord trial_in(const Json& json) {
  TrialRecord trial;
  read_fields(json, trial);
  const std::string name = json.at("verdict");
  for (const Verdict verdict : {Verdict::Keep, Verdict::Discard, Verdict::TooClose}) {
    if (name == verdict_name(verdict)) trial.verdict = verdict;
  }
  const size_t fewest = trial.verdict == Verdict::Keep ? 2 : trial.verdict != Verdict::Crash;
  if (name != verdict_name(trial.verdict) || trial.scores.size() < fewest)
    fail("a trial has the verdict '{}' and {} scores", printable(name), trial.scores.size());
  return trial;
}

}  // namespace

size_t SeriesState::best_trial() const {
  const auto last =
      std::ranges::find(trials.rbegin(), trials.rend(), Verdict::Keep, &TrialRecord::verdict);
  return trials.rend() - last - 1;
}

SeedNoise SeriesState::noise() const {
  // One unstable trial that was thrown away would otherwise widen every later margin.
  SeedNoise noise;
  for (const TrialRecord& trial : trials) {
    if (trial.verdict == Verdict::Keep) noise.add(trial.scores);
  }
  return noise;
}

SeriesState read_series_state(const fs::path& path) {
  try {
    const Json json = read_json_file(path);
    if (json.at("version") != series_version)
      fail("it has version {}, and this Hearth reads {}", json["version"].dump(), series_version);
    SeriesState state;
    read_fields(json, state);
    for (const Json& trial : json.at("trials")) state.trials.push_back(trial_in(trial));
    if (state.trials.empty() || state.trials[0].verdict != Verdict::Keep)
      fail("it has no baseline");
    return state;
  } catch (const std::exception& error) {
    fail("cannot use {} ({}); restore it, or start a series in another folder", path.string(),
         printable(error.what(), 300));
  }
}

std::string series_state_text(const SeriesState& state) {
  Json json = with_fields({{"version", series_version}}, state);
  for (const TrialRecord& trial : state.trials)
    json["trials"].push_back(with_fields({{"verdict", verdict_name(trial.verdict)}}, trial));
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace hearth::train
