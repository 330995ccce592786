#include "formats/quantize.h"

#include <algorithm>
#include <cmath>

#include "formats/half.h"

namespace hearth {
namespace {

uint16_t to_scale(float value) {
  return float_to_f16(std::clamp(value, -65504.0F, 65504.0F));
}

int8_t nearest(float value, float step, int low, int high) {
  return step == 0 ? 0 : std::lround(std::clamp<float>(value / step, low, high));
}

float peak(std::span<const float> values) {
  return std::ranges::max(values, {}, [](float value) { return std::abs(value); });
}

}  // namespace

Quantized<32> quantize_linear(std::span<const float, 32> weights, int low, int high) {
  Quantized<32> q{.d = to_scale(peak(weights) / low)};
  for (int i = 0; i < 32; ++i) q.codes[i] = nearest(weights[i], f16_to_float(q.d), low, high);
  return q;
}

Quantized<32> quantize_affine(std::span<const float, 32> weights, int high) {
  const auto [min, max] = std::ranges::minmax(weights);
  Quantized<32> q{.d = to_scale((max - min) / high), .m = to_scale(min)};
  for (int i = 0; i < 32; ++i) {
    q.codes[i] = nearest(weights[i] - f16_to_float(q.m), f16_to_float(q.d), 0, high);
  }
  return q;
}

Quantized<256> quantize_linear_groups(std::span<const float, 256> weights, int low, int high) {
  Quantized<256> q{.d = to_scale(peak(weights) / low / -128)};
  const float d = f16_to_float(q.d);
  for (int g = 0; g < 16; ++g)
    q.scales[g] = nearest(peak(weights.subspan(g * 16, 16)) / low, d, -128, 127);
  for (int i = 0; i < 256; ++i) q.codes[i] = nearest(weights[i], d * q.scales[i / 16], low, high);
  return q;
}

Quantized<256> quantize_affine_groups(std::span<const float, 256> weights, int high) {
  std::array<float, 8> steps, offsets;
  for (int g = 0; g < 8; ++g) {
    const auto [min, max] = std::ranges::minmax(weights.subspan(g * 32, 32));
    offsets[g] = std::max(-min, 0.0F);
    steps[g] = (max + offsets[g]) / high;
  }
  Quantized<256> q{.d = to_scale(peak(steps) / 63), .m = to_scale(peak(offsets) / 63)};
  const float d = f16_to_float(q.d);
  const float m = f16_to_float(q.m);
  for (int g = 0; g < 8; ++g) {
    q.scales[g] = nearest(steps[g], d, 0, 63);
    q.mins[g] = nearest(offsets[g], m, 0, 63);
  }
  for (int i = 0; i < 256; ++i) {
    q.codes[i] = nearest(weights[i] + m * q.mins[i / 32], d * q.scales[i / 32], 0, high);
  }
  return q;
}

}  // namespace hearth
