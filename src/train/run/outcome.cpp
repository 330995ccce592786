#include "train/run/outcome.h"

#include <nlohmann/json.hpp>

#include "base/json.h"

namespace hearth::train {
namespace {

constexpr int outcome_version = 1;

struct Figure {
  const char* key;
  std::optional<double> value;
  int decimals;
};

std::vector<Figure> figures_of(const Outcome& outcome) {
  const auto& score = outcome.score;
  const auto in = [](auto count, double unit) { return static_cast<double>(count) / unit; };
  return {{"val_bpb", score ? score->bpb : std::nullopt, 6},
          {"training_seconds", outcome.training_seconds, 1},
          {"total_seconds", outcome.total_seconds, 1},
          {"peak_vram_mb", in(outcome.peak_bytes, 1 << 20), 1},
          {"mfu_percent", outcome.mfu_percent, 2},
          {"total_tokens_M", in(outcome.tokens, 1e6), 1},
          {"num_steps", outcome.steps, 0},
          {"num_params_M", in(outcome.parameters, 1e6), 1},
          {"depth", outcome.settings.integer("model.depth", 1, INT32_MAX), 0},
          {"val_bpb_upstream", score ? score->upstream_bpb : std::nullopt, 6},
          {"val_loss", score ? std::optional(score->loss) : std::nullopt, 6},
          {"eval_tokens", outcome.eval_tokens, 0},
          {"tokens_per_second", outcome.tokens_per_second, 0}};
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace

std::string Outcome::summary() const {
  std::string text = "---\n";
  for (const auto& [key, value, decimals] : figures_of(*this)) {
    if (value) text += fmt::format("{:<17} {:.{}f}\n", std::string(key) + ":", *value, decimals);
  }
  return text;
}

std::string Outcome::json() const {
  constexpr const char* statuses[] = {"ok", "diverged", "interrupted"};
  Json all{{"version", outcome_version}, {"status", statuses[static_cast<int>(status)]}};
  for (const auto& [key, value, decimals] : figures_of(*this))
    all[key] = value && decimals == 0 ? Json(std::llround(*value)) : or_null(value);
  all.update(Json{{"train_loss", or_null(train_loss)},
                  {"eval_seconds", eval_seconds},
                  {"first_step_seconds", or_null(first_step_seconds)},
                  {"epoch", epoch},
                  {"bad_tokens", bad_tokens},
                  {"device", device},
                  {"seed", settings.large_integer("run.seed", 0, INT64_MAX)},
                  {"data_fingerprint", data_fingerprint},
                  {"gguf", or_null(gguf)},
                  {"sample", or_null(sample)},
                  {"recipe", settings.recipe()},
                  {"settings", settings.texts()}});
  return all.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace hearth::train
