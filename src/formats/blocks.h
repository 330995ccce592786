#pragma once

#include <cstdint>

// The block layouts of GGUF's quantized types, as the ggml project defines them. `d`, `m` and
// `dmin` are float16. This header holds no code, so every back end may include it.

namespace hearth {

/// weight = d * code
struct BlockQ80 {
  static constexpr int weights = 32;
  uint16_t d;
  int8_t codes[32];
};

/// weight = d * (code - 8). Byte i holds code i in its low half and code i + 16 in its high half.
struct BlockQ40 {
  static constexpr int weights = 32;
  uint16_t d;
  uint8_t nibbles[16];
};

/// weight = d * code + m
struct BlockQ41 {
  static constexpr int weights = 32;
  uint16_t d;
  uint16_t m;
  uint8_t nibbles[16];
};

/// weight = d * (code - 16). Bit i of `high` is the fifth bit of code i.
struct BlockQ50 {
  static constexpr int weights = 32;
  uint16_t d;
  uint8_t high[4];
  uint8_t nibbles[16];
};

/// weight = d * code + m
struct BlockQ51 {
  static constexpr int weights = 32;
  uint16_t d;
  uint16_t m;
  uint8_t high[4];
  uint8_t nibbles[16];
};

/// weight = d * scale * code - dmin * min, with a 6-bit scale and min for each group of 32. Each
/// run of 32 bytes holds one group in its low halves and the next in its high halves.
struct BlockQ4K {
  static constexpr int weights = 256;
  uint16_t d;
  uint16_t dmin;
  uint8_t scales[12];
  uint8_t nibbles[128];
};

/// As Q4_K. Bit g of high[i] is the fifth bit of code i of group g.
struct BlockQ5K {
  static constexpr int weights = 256;
  uint16_t d;
  uint16_t dmin;
  uint8_t scales[12];
  uint8_t high[32];
  uint8_t nibbles[128];
};

/// weight = d * scale * (code - 32), with a scale for each group of 16. In each half of the block,
/// code i has nibble i / 64 of nibbles[i % 64] and, above it, bit pair i / 32 of high[i % 32].
struct BlockQ6K {
  static constexpr int weights = 256;
  uint8_t nibbles[128];
  uint8_t high[64];
  int8_t scales[16];
  uint16_t d;
};

}  // namespace hearth
