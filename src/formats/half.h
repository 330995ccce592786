#pragma once

#include <cstdint>

// The two 16-bit float formats, held as their bits. Narrowing rounds to the nearest, ties to even.

namespace hearth {

float f16_to_float(uint16_t bits);
uint16_t float_to_f16(float value);
float bf16_to_float(uint16_t bits);
uint16_t float_to_bf16(float value);

}  // namespace hearth
