#include "compute/cpu/kernels/int16_runs.h"
#include "compute/cpu/kernels/kernels.h"

// Kernels that pass over one row of floats, which is in cache.

namespace hearth::cpu::HEARTH_ISA {
namespace {

/// The sum of term(vector) over a row. Lanes past its end hold `fill`, whose term must be 0.
template <class Term>
HEARTH_INLINE float sum_over(const float* x, int width, float fill, Term term) {
  Floats even = {};
  Floats odd = {};
  int i = 0;
  for (; i + 2 * lanes <= width; i += 2 * lanes) {
    even = even + term(load(x + i));
    odd = odd + term(load(x + i + lanes));
  }
  for (; i < width; i += lanes) even = even + term(load_up_to(x + i, width - i, fill));
  return sum_lanes(even + odd);
}

/// As integers, magnitudes keep their order, and NaN is above all.
HEARTH_INLINE Ints magnitude_bits(Floats x) {
  return bits_of(x) & splat(INT32_MAX);
}

HEARTH_INLINE void quantize_group(const float* x, QuantizedSpan& span, int group) {
  const Floats halves[2] = {load(x), load(x + lanes)};
  const int32_t top = max_lanes(max(magnitude_bits(halves[0]), magnitude_bits(halves[1])));
  const float scale = read<float>(&top) * (1.0F / 127);
  const Floats inverse = splat(scale > 1e-37F ? 1 / scale : 0.0F);

  float sums[2];
  HEARTH_UNROLL for (int half = 0; half < 2; ++half) {
    const Ints codes = round_to_ints(halves[half] * inverse);
    store_i8(span.codes + 32 * group + lanes * half, codes);
    sums[half] = scale * sum_lanes(to_floats(codes));
    span.by16[2 * group + half] = scale;
    span.by16[span_size / 16 + 2 * group + half] = sums[half];
  }
  span.by32[group] = scale;
  span.by32[span_size / 32 + group] = sums[0] + sums[1];
}

}  // namespace

[[gnu::flatten]] void normalize(const float* x, int width, const NormArguments& norm, float* out) {
  const auto count = static_cast<float>(width);
  const float mean =
      norm.subtract_mean ? sum_over(x, width, 0, [](Floats v) { return v; }) / count : 0;
  const auto squared = [&](Floats v) { return (v - splat(mean)) * (v - splat(mean)); };
  const float variance = sum_over(x, width, mean, squared) / count;
  const Floats gain = splat(1 / __builtin_sqrtf(variance + norm.epsilon));
  for (int i = 0; i < width; i += lanes) {
    const int left = width - i;
    Floats y = (load_up_to(x + i, left) - splat(mean)) * gain * load_up_to(norm.scale + i, left);
    if (norm.bias != nullptr) y = y + load_up_to(norm.bias + i, left);
    store_up_to(out + i, y, left);
  }
}

[[gnu::flatten]] void quantize(const float* x, int width, QuantizedSpan* out) {
  for (int first = 0; first < width; first += span_size, out += token_tile) {
    const int groups = min(span_size, width - first) / 32;
    if (groups < span_size / 32) *out = {};
    for (int group = 0; group < groups; ++group)
      quantize_group(x + first + 32 * group, *out, group);
  }
}

#ifdef HEARTH_INT16_PRODUCT
void round_to_int16(const float* x, int width, uint32_t* pairs) {
  uint32_t* scales = pairs + int16_scales_offset(width);
  const int run = int16_run(width);
  for (int first = 0; first < width; first += run) {
    const auto* items = reinterpret_cast<const std::byte*>(x + first);
    const int count = min(run, width - first);
    const float scale = int16_scale<F32>(items, count);
    round_run<F32>(items, count, scale, pairs + first / 2);
    *scales++ = read<uint32_t>(&scale);
  }
}
#endif

#ifdef HEARTH_BF16_PRODUCT
[[gnu::target("avx512bf16"), gnu::flatten]] void round_to_bf16(const float* x, int width,
                                                               uint32_t* pairs) {
  for (int i = 0; i < width; i += lanes) store_bf16(pairs + i / 2, load_up_to(x + i, width - i));
}
#endif

[[gnu::flatten]] float largest_finite(const float* x, int count) {
  Floats top = splat(x[0]);
  Ints top_magnitude = {};
  for (int i = 0; i < count; i += lanes) {
    const Floats v = load_up_to(x + i, count - i, x[0]);
    top = max(top, v);
    top_magnitude = max(top_magnitude, magnitude_bits(v));
  }
  constexpr int32_t infinity_bits = 0x7F800000;
  return max_lanes(top_magnitude) < infinity_bits ? max_lanes(top) : __builtin_nanf("");
}

[[gnu::flatten]] float sum_of_exp(const float* x, int count, float shift, float scale) {
  // In pieces, so that a large sum does not swallow the many small terms that follow it.
  constexpr int piece = 1024;
  double total = 0;
  for (int i = 0; i < count; i += piece) {
    total += sum_over(x + i, min(piece, count - i), -__builtin_huge_valf(),
                      [&](Floats v) { return exp((v - splat(shift)) * splat(scale)); });
  }
  return static_cast<float>(total);
}

[[gnu::flatten]] void add_scaled(const float* x, int width, float factor, float* out) {
  int i = 0;
  for (; i + lanes <= width; i += lanes)
    store(out + i, fma(splat(factor), load(x + i), load(out + i)));
  if (const int left = width - i; left > 0)
    store_up_to(out + i, fma(splat(factor), load_up_to(x + i, left), load_up_to(out + i, left)),
                left);
}

}  // namespace hearth::cpu::HEARTH_ISA
