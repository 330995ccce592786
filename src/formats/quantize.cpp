#include "formats/quantize.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "formats/half.h"

// Rounding errors behave like noise that changes with the scale, so among a few dozen scales near
// the obvious one, some fit a small group of weights markedly better. Every type is searched alike:
//
// 1. List grids (a step and an origin) that the type can store and that nearly span the group.
// 2. Measure them all at once, one in each vector lane, and keep the best.
// 3. With the codes fixed, refit d and m by least squares, round them to float16 and assign the
//    codes anew. Keep that result if its error is lower.
//
// The error is the plain sum of squares. Counting large weights for more did not lower the KL
// divergence of real models (SmolLM2 and GPT-2) overall, and often raised it.

namespace hearth {
namespace {

struct Range {
  float low;
  float high;
};

constexpr auto lesser = [](float a, float b) { return a < b ? a : b; };
constexpr auto greater = [](float a, float b) { return a > b ? a : b; };

/// The integer of `range` that is nearest to `value`. Unlike std::round, this vectorizes.
float round_within(float value, Range range) {
  constexpr float leaves_no_fraction = 0x1.8p23F;
  return (lesser(greater(value, range.low), range.high) + leaves_no_fraction) - leaves_no_fraction;
}

float square(float value) {
  return value * value;
}

/// Zero for zero, which gives every weight of an empty grid the code 0.
float reciprocal(float value) {
  return value == 0 ? 0 : 1 / value;
}

/// The nearest finite float16. Subnormals are coarse, so they round outward lest they clip.
uint16_t to_stored_scale(float value) {
  constexpr float largest = 65504;
  constexpr float smallest_normal = 0x1p-14F;
  const uint16_t bits = float_to_f16(std::clamp(value, -largest, largest));
  const bool is_subnormal = std::abs(value) < smallest_normal;
  return is_subnormal && std::abs(f16_to_float(bits)) < std::abs(value) ? bits + 1 : bits;
}

/// Combines the halves of an array until one item is left. Unlike a running sum, this vectorizes.
template <size_t size, class Combine>
float fold(const std::array<float, size>& items, Combine combine) {
  if constexpr (size % 2 == 1) {
    return std::accumulate(items.begin() + 1, items.end(), items[0], combine);
  } else {
    std::array<float, size / 2> pairs;
    for (size_t i = 0; i < size / 2; ++i) pairs[i] = combine(items[i], items[i + size / 2]);
    return fold(pairs, combine);
  }
}

template <size_t size>
float dot(const std::array<float, size>& a, const std::array<float, size>& b) {
  std::array<float, size> products;
  for (size_t i = 0; i < size; ++i) products[i] = a[i] * b[i];
  return fold(products, std::plus());
}

/// Weights that share a grid.
template <size_t size>
struct Group {
  std::array<float, size> values;
  float min;
  float max;

  float peak() const { return max > -min ? max : min; }
};

template <size_t size>
Group<size> make_group(const float* weights) {
  // Both bounds lie far outside what any type can store. Between them nothing overflows.
  constexpr float negligible = 1e-12F;
  constexpr float saturated = 1e9F;
  Group<size> group;
  auto& values = group.values;
  for (size_t i = 0; i < size; ++i) {
    const float value = lesser(greater(weights[i], -saturated), saturated);
    values[i] = std::abs(value) < negligible ? 0 : value;
  }
  group.min = fold(values, lesser);
  group.max = fold(values, greater);
  return group;
}

template <size_t size>
std::array<Group<size>, 256 / size> make_groups(std::span<const float, 256> weights) {
  std::array<Group<size>, 256 / size> groups;
  for (size_t g = 0; g < groups.size(); ++g) groups[g] = make_group<size>(&weights[g * size]);
  return groups;
}

/// Candidates for a group: weight = step * code + origin.
template <size_t count>
struct Grids {
  std::array<float, count> steps;
  std::array<float, count> origins{};
};

/// The index of the grid with the least error. Each grid has its own sum, so the inner loop
/// vectorizes without reordering any addition.
template <size_t size, size_t count>
size_t best_grid(const Group<size>& group, const Grids<count>& grids, Range codes) {
  std::array<float, count> inverses;
  std::ranges::transform(grids.steps, inverses.begin(), reciprocal);
  std::array<float, count> errors{};
  for (size_t i = 0; i < size; ++i) {
    for (size_t k = 0; k < count; ++k) {
      const float target = group.values[i] - grids.origins[k];
      const float miss = target - grids.steps[k] * round_within(target * inverses[k], codes);
      errors[k] += square(miss);
    }
  }
  return std::ranges::find(errors, fold(errors, lesser)) - errors.begin();
}

/// Gives each weight its nearest code under the block's scales, and returns the error.
template <size_t size, size_t count>
float assign_codes(const std::array<Group<size>, count>& groups, Range codes,
                   Quantized<size * count>& block) {
  float error = 0;
  for (size_t g = 0; g < count; ++g) {
    const float step = f16_to_float(block.d) * block.scales[g];
    const float origin = f16_to_float(block.m) * -block.mins[g];
    const float inverse = reciprocal(step);
    std::array<float, size> errors;
    std::array<int8_t, size> nearest;
    for (size_t i = 0; i < size; ++i) {
      const float target = groups[g].values[i] - origin;
      const float code = round_within(target * inverse, codes);
      nearest[i] = static_cast<int8_t>(code);
      errors[i] = square(target - step * code);
    }
    std::ranges::copy(nearest, &block.codes[g * size]);
    error += fold(errors, std::plus());
  }
  return error;
}

/// Solves value = d * a + m * b by least squares, where a = scale * code and b = -min.
template <size_t size, size_t count>
void refit(const std::array<Group<size>, count>& groups, Quantized<size * count>& block) {
  double aa = 0, ab = 0, bb = 0, av = 0, bv = 0;
  for (size_t g = 0; g < count; ++g) {
    const auto& values = groups[g].values;
    std::array<float, size> codes;
    std::copy_n(&block.codes[g * size], size, codes.begin());
    const double scale = block.scales[g];
    const double b = -block.mins[g];
    aa += scale * scale * dot(codes, codes);
    av += scale * dot(codes, values);
    if (b == 0) continue;
    ab += scale * b * fold(codes, std::plus());
    bb += b * b * size;
    bv += b * fold(values, std::plus());
  }
  const double determinant = aa * bb - ab * ab;
  if (determinant > 1e-4 * aa * bb) {
    block.d = to_stored_scale(static_cast<float>((av * bb - bv * ab) / determinant));
    block.m = to_stored_scale(static_cast<float>((bv * aa - av * ab) / determinant));
  } else if (aa > 0) {  // there are no mins, or the codes cannot tell d from m
    block.d = to_stored_scale(static_cast<float>((av - f16_to_float(block.m) * ab) / aa));
  }
}

/// Completes a block whose scales have been chosen.
template <size_t size, size_t count>
Quantized<size * count> finish(const std::array<Group<size>, count>& groups, Range codes,
                               Quantized<size * count> block) {
  const float error = assign_codes(groups, codes, block);
  Quantized<size * count> refitted = block;
  refit(groups, refitted);
  return assign_codes(groups, codes, refitted) < error ? refitted : block;
}

Range make_range(int low, int high) {
  return {static_cast<float>(low), static_cast<float>(high)};
}

/// The origin that puts the middle of a grid at the middle of `span`.
float centered_origin(Range span, float step, Range codes) {
  return (span.low + span.high - step * codes.high) / 2;
}

}  // namespace

Quantized<32> quantize_linear(std::span<const float, 32> weights, int low, int high) {
  const Range codes = make_range(low, high);
  const std::array groups{make_group<32>(weights.data())};
  // The peak goes to the negative end, which has the extra code: from a little past it to well
  // inside.
  const float spacing = std::min(0.5F, std::sqrt(-codes.low) / 16);
  Grids<16> grids;
  for (int k = 0; k < 16; ++k) {
    const float peak_code = codes.low + spacing * (k - 4);
    grids.steps[k] = f16_to_float(to_stored_scale(groups[0].peak() / peak_code));
  }
  const size_t best = best_grid(groups[0], grids, codes);
  return finish(groups, codes, {.d = float_to_f16(grids.steps[best]), .scales = {1}});
}

Quantized<32> quantize_affine(std::span<const float, 32> weights, int high) {
  const Range codes = make_range(0, high);
  const std::array groups{make_group<32>(weights.data())};
  const Range span{groups[0].min, groups[0].max};
  // Eight widths, each at five shifts that divide one step evenly.
  const float spacing = std::sqrt(codes.high) / 12;
  Grids<40> grids;
  for (int width = 0; width < 8; ++width) {
    const float step = (span.high - span.low) / (codes.high + spacing * (width - 5));
    for (int shift = 0; shift < 5; ++shift) {
      grids.steps[width * 5 + shift] = step;
      grids.origins[width * 5 + shift] =
          centered_origin(span, step, codes) + step * (shift - 2) / 5;
    }
  }
  const size_t best = best_grid(groups[0], grids, codes);
  const Quantized<32> block{.d = to_stored_scale(grids.steps[best]),
                            .m = to_stored_scale(grids.origins[best]),
                            .scales = {1},
                            .mins = {-1}};
  return finish(groups, codes, block);
}

Quantized<256> quantize_linear_groups(std::span<const float, 256> weights, int low, int high) {
  constexpr Range scales{-128, 127};
  constexpr float peak_scale = 120;  // leaves room for wider steps in the group with the peak
  const Range codes = make_range(low, high);
  const auto groups = make_groups<16>(weights);
  float peak = 0;
  for (const auto& group : groups) peak = std::max(peak, std::abs(group.peak()));

  Quantized<256> block{.d = to_stored_scale(peak / -codes.low / peak_scale)};
  const float d = f16_to_float(block.d);
  for (size_t g = 0; g < groups.size(); ++g) {
    const float spanning = groups[g].peak() / codes.low * reciprocal(d);
    const auto scale = [&](int k) {
      return round_within(spanning + std::copysign(1.0F, spanning) * (k - 4), scales);
    };
    Grids<24> grids;
    for (int k = 0; k < 24; ++k) grids.steps[k] = d * scale(k);
    block.scales[g] = static_cast<int8_t>(scale(best_grid(groups[g], grids, codes)));
  }
  return finish(groups, codes, block);
}

Quantized<256> quantize_affine_groups(std::span<const float, 256> weights, int high) {
  constexpr Range six_bits{0, 63};
  const Range codes = make_range(0, high);
  const auto groups = make_groups<32>(weights);
  // A min is only ever subtracted, so no grid starts above zero.
  const auto span_of = [](const Group<32>& group) {
    return Range{std::min(group.min, 0.0F), group.max};
  };
  float widest = 0;
  float deepest = 0;
  for (const auto& group : groups) {
    widest = std::max(widest, span_of(group).high - span_of(group).low);
    deepest = std::max(deepest, -group.min);
  }

  Quantized<256> block{.d = to_stored_scale(widest / codes.high / six_bits.high),
                       .m = to_stored_scale(deepest / six_bits.high)};
  const float d = f16_to_float(block.d);
  const float m = f16_to_float(block.m);
  for (size_t g = 0; g < groups.size(); ++g) {
    const Range span = span_of(groups[g]);
    const float spanning = (span.high - span.low) / codes.high * reciprocal(d);
    const float per_m = reciprocal(m);
    // Eight neighboring scales, each with the eight mins that center it best.
    std::array<float, 64> scales;
    std::array<float, 64> mins;
    Grids<64> grids;
    for (int k = 0; k < 64; ++k) {
      const int wider = k / 8 - 3;
      const float deeper = k % 8 - 3.5F;
      scales[k] = round_within(spanning + wider, six_bits);
      grids.steps[k] = d * scales[k];
      mins[k] =
          round_within(deeper - centered_origin(span, grids.steps[k], codes) * per_m, six_bits);
      grids.origins[k] = -m * mins[k];
    }
    const size_t best = best_grid(groups[g], grids, codes);
    block.scales[g] = static_cast<int8_t>(scales[best]);
    block.mins[g] = static_cast<int8_t>(mins[best]);
  }
  return finish(groups, codes, block);
}

}  // namespace hearth
