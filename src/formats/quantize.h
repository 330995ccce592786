#pragma once

#include <array>
#include <cstdint>
#include <span>

// Chooses the scales and codes of one block. Packing them into bytes is encode.cpp's job. Any
// finite weights give finite scales: those beyond a type's reach saturate.

namespace hearth {

/// A block's numbers before packing: weight = d * scale * code - m * min, with a scale and a min
/// for each group. A type without groups has the one scale 1, and the min -1 if it adds m.
template <size_t size>
struct Quantized {
  uint16_t d = 0;  // float16, as is m
  uint16_t m = 0;
  std::array<int8_t, size / 16> scales{};
  std::array<int8_t, size / 16> mins{};
  std::array<int8_t, size> codes{};
};

/// weight = d * code, with codes from `low` (negative) to `high`.
Quantized<32> quantize_linear(std::span<const float, 32> weights, int low, int high);

/// weight = d * code + m, with codes from 0 to `high`.
Quantized<32> quantize_affine(std::span<const float, 32> weights, int high);

/// weight = d * scale * code, with a signed 8-bit scale for each group of 16.
Quantized<256> quantize_linear_groups(std::span<const float, 256> weights, int low, int high);

/// weight = d * scale * code - m * min, with a 6-bit scale and min for each group of 32.
Quantized<256> quantize_affine_groups(std::span<const float, 256> weights, int high);

}  // namespace hearth
