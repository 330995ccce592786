#include "tiers/heat.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace hearth::tiers {

Heat::Heat(int layers, int experts)
    : experts_(experts), heat_(static_cast<size_t>(layers) * experts) {
  spans_.fill({heat_, 1.0F / (half_lives.size() + 1)});
}

void Heat::observe(int layer, std::span<const int32_t> picks, int used) {
  constexpr float negligible = 1e-15F;  // far above the subnormal numbers, which are slow
  reweigh(layer, picks.first(used));
  const auto tokens = static_cast<int>(picks.size()) / used;
  const std::span heat = std::span(heat_).subspan(key(layer, 0), experts_);
  std::ranges::fill(heat, 0.0F);
  for (size_t i = 0; i < spans_.size(); ++i) {
    const std::span rates = std::span(spans_[i].rates).subspan(key(layer, 0), experts_);
    const float decay = std::exp2(-1 / half_lives[i]);
    const float kept = std::max(std::pow(decay, static_cast<float>(tokens)), negligible);
    for (float& rate : rates) rate = std::max(rate * kept, negligible);
    float added = 1 - decay;
    for (int token = tokens - 1; token >= 0 && added > negligible; --token, added *= decay) {
      for (const int32_t expert : picks.subspan(static_cast<size_t>(token) * used, used)) {
        if (expert != elsewhere) rates[expert] += added;
      }
    }
    for (int expert = 0; expert < experts_; ++expert)
      heat[expert] += spans_[i].weight * rates[expert];
  }
}

float Heat::unexplained(int layer, int used) const {
  const auto first = heat_.begin() + key(layer, 0);
  const float explained = std::reduce(first, first + experts_);
  return std::max(static_cast<float>(used) - explained, 0.0F) / static_cast<float>(experts_);
}

std::span<const float> Heat::lasting_rates(int layer) const {
  return std::span(spans_.back().rates).subspan(key(layer, 0), experts_);
}

void Heat::start_from(int layer, std::span<const float> rates) {
  float weights = 0;
  for (Span& span : spans_) {
    std::ranges::copy(rates, span.rates.begin() + key(layer, 0));
    weights += span.weight;
  }
  std::ranges::transform(rates, heat_.begin() + key(layer, 0),
                         [&](float rate) { return weights * rate; });
}

// A step of expectation maximization: each weight moves towards its span's share in the chance that
// the blend gave a pick. What the weights leave of 1 is that of picking at random.
void Heat::reweigh(int layer, std::span<const int32_t> picks) {
  constexpr float step = 1.0F / 256;
  constexpr float least_weight = 1e-3F;  // from which it can soon grow again
  const float even_rate = static_cast<float>(picks.size()) / static_cast<float>(experts_);
  for (const int32_t expert : picks) {
    if (expert == elsewhere) continue;
    float chance = 0;
    float left = 1;
    for (const Span& span : spans_) {
      chance += span.weight * span.rates[key(layer, expert)];
      left -= span.weight;
    }
    chance += std::max(left, least_weight) * even_rate;
    for (Span& span : spans_) {
      const float share = span.weight * span.rates[key(layer, expert)] / chance;
      span.weight = std::max(span.weight + step * (share - span.weight), least_weight);
    }
  }
}

}  // namespace hearth::tiers
