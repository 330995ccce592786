#include "server/completion.h"

#include <algorithm>
#include <cmath>

#include "server/refusal.h"

namespace hearth::server {
namespace {

void require_range(const char* field, double value, double low, double high) {
  if (value >= low && value <= high) return;
  throw Refusal(400, fmt::format("{} must be from {} to {}, not {}", field, low, high, value),
                field);
}

void check_sampling(const Sampling& sampling) {
  require_range("temperature", sampling.temperature, 0, 100);
  require_range("top_k", static_cast<double>(sampling.top_k), 0, INT32_MAX);
  require_range("top_p", sampling.top_p, 0, 1);
  require_range("min_p", sampling.min_p, 0, 1);
  require_range("repeat_penalty", sampling.repeat_penalty, 0.01, 100);
  require_range("presence_penalty", sampling.presence_penalty, -100, 100);
  require_range("frequency_penalty", sampling.frequency_penalty, -100, 100);
  if (sampling.biases.size() > Sampling::max_biases) {
    throw Refusal(400, fmt::format("logit_bias may name {} tokens at most", Sampling::max_biases),
                  "logit_bias");
  }
  for (const auto& [token, added] : sampling.biases) {
    if (added != -INFINITY) require_range("logit_bias", added, -100, 100);
  }
}

}  // namespace

Sampling SamplingChanges::over(Sampling sampling) const {
  sampling.temperature = temperature.value_or(sampling.temperature);
  sampling.top_p = top_p.value_or(sampling.top_p);
  sampling.min_p = min_p.value_or(sampling.min_p);
  sampling.repeat_penalty = repeat_penalty.value_or(sampling.repeat_penalty);
  sampling.presence_penalty = presence_penalty.value_or(sampling.presence_penalty);
  sampling.frequency_penalty = frequency_penalty.value_or(sampling.frequency_penalty);
  sampling.top_k = top_k.value_or(sampling.top_k);
  sampling.penalty_window = penalty_window.value_or(sampling.penalty_window);
  sampling.seed = seed.value_or(sampling.seed);
  sampling.biases = biases;
  return sampling;
}

void Completion::check() const {
  if (questions.empty()) throw Refusal(400, "there is no prompt", "prompt");
  if (replies_each < 1 || std::ssize(questions) * replies_each > max_choices)
    throw Refusal(400, fmt::format("a request may ask for 1 to {} replies", max_choices), "n");
  if (max_tokens.value_or(0) < 0)
    throw Refusal(400, "the limit of tokens may not be negative", "max_tokens");
  if (thinking_tokens.value_or(0) < 0)
    throw Refusal(400, "the budget for thinking may not be negative", "thinking");
  require_range("top_logprobs", alternatives.value_or(0), 0, Draw::max_alternatives);
  const auto too_long = [](const std::string& stop) { return stop.size() > max_stop_bytes; };
  if (stop_strings.size() > max_stop_strings || std::ranges::any_of(stop_strings, too_long)) {
    throw Refusal(400,
                  fmt::format("there may be {} stop strings of {} bytes at most", max_stop_strings,
                              max_stop_bytes),
                  "stop");
  }
  check_sampling(sampling.over({}));
}

}  // namespace hearth::server
