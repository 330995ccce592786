#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "formats/block_types.h"
#include "formats/codec.h"
#include "formats/grids.h"
#include "formats/half.h"

namespace hearth {
namespace {

/// Field `index` of an array of fields, lowest first, whose width divides 8.
template <int width>
int bit_field(const uint8_t* bytes, int index) {
  return (bytes[index * width / 8] >> (index * width % 8)) & ((1 << width) - 1);
}

/// Nibble `index` of `size` bytes, counting all the low halves before the high ones.
template <int size>
int nibble(const uint8_t* bytes, int index) {
  return (bytes[index % size] >> (index / size * 4)) & 15;
}

void decode_block(const BlockQ80& block, float* weights) {
  const float d = f16_to_float(block.d);
  for (int i = 0; i < 32; ++i) weights[i] = d * block.codes[i];
}

void decode_block(const BlockQ40& block, float* weights) {
  const float d = f16_to_float(block.d);
  for (int i = 0; i < 32; ++i) weights[i] = d * (nibble<16>(block.nibbles, i) - 8);
}

void decode_block(const BlockQ41& block, float* weights) {
  const float d = f16_to_float(block.d);
  const float m = f16_to_float(block.m);
  for (int i = 0; i < 32; ++i) weights[i] = d * nibble<16>(block.nibbles, i) + m;
}

void decode_block(const BlockQ50& block, float* weights) {
  const float d = f16_to_float(block.d);
  for (int i = 0; i < 32; ++i) {
    weights[i] = d * (nibble<16>(block.nibbles, i) + 16 * bit_field<1>(block.high, i) - 16);
  }
}

void decode_block(const BlockQ51& block, float* weights) {
  const float d = f16_to_float(block.d);
  const float m = f16_to_float(block.m);
  for (int i = 0; i < 32; ++i) {
    weights[i] = d * (nibble<16>(block.nibbles, i) + 16 * bit_field<1>(block.high, i)) + m;
  }
}

void decode_block(const BlockIq4Nl& block, float* weights) {
  const float d = f16_to_float(block.d);
  for (int i = 0; i < 32; ++i) weights[i] = d * iq4_values[nibble<16>(block.nibbles, i)];
}

void decode_block(const BlockMxfp4& block, float* weights) {
  const float d = std::ldexp(1.0F, block.exponent - 128);
  for (int i = 0; i < 32; ++i) weights[i] = d * doubled_fp4_values[nibble<16>(block.nibbles, i)];
}

/// Without its sign, an E4M3 float has the bits of a float16 that is 256 times smaller.
float e4m3_magnitude(uint8_t bits) {
  return 256 * f16_to_float((bits & 0x7F) << 7);
}

float e4m3_to_float(uint8_t bits) {
  if ((bits & 0x7F) == 0x7F) return NAN;
  return bits & 0x80 ? -e4m3_magnitude(bits) : e4m3_magnitude(bits);
}

void decode_block(const BlockNvfp4& block, float* weights) {
  for (int group = 0; group < 4; ++group) {
    const uint8_t scale = block.scales[group];
    const float step = scale == BlockNvfp4::nan ? 0 : e4m3_magnitude(scale) / 2;
    for (int i = 0; i < 16; ++i)
      weights[16 * group + i] = step * doubled_fp4_values[nibble<8>(block.nibbles + 8 * group, i)];
  }
}

void decode_block(const BlockQ20& block, float* weights) {
  const float d = f16_to_float(block.d);
  for (int i = 0; i < 64; ++i) weights[i] = d * (bit_field<2>(block.pairs, i) - 1);
}

/// The low two bits of a code of Q2_K or Q3_K.
int bit_pair(const uint8_t* pairs, int index) {
  return (pairs[index / 128 * 32 + index % 32] >> (index / 32 % 4 * 2)) & 3;
}

void decode_block(const BlockQ2K& block, float* weights) {
  for (int group = 0; group < 16; ++group) {
    const float step = f16_to_float(block.d) * (block.scales[group] & 15);
    const float offset = f16_to_float(block.dmin) * (block.scales[group] >> 4);
    for (int i = 16 * group; i < 16 * (group + 1); ++i) {
      weights[i] = step * bit_pair(block.pairs, i) - offset;
    }
  }
}

void decode_block(const BlockQ3K& block, float* weights) {
  for (int group = 0; group < 16; ++group) {
    const int top = (block.scales[8 + group % 4] >> (group / 4 * 2)) & 3;
    const float step = f16_to_float(block.d) * (nibble<8>(block.scales, group) + 16 * top - 32);
    for (int i = 16 * group; i < 16 * (group + 1); ++i) {
      const int high = (block.high[i % 32] >> (i / 32)) & 1;
      weights[i] = step * (bit_pair(block.pairs, i) + 4 * high - 4);
    }
  }
}

/// The 6-bit scale and min of a group. The last four groups keep their top bits in the spare bits
/// of the first four.
std::array<int, 2> scale_and_min(const uint8_t* packed, int group) {
  if (group < 4) return {packed[group] & 63, packed[group + 4] & 63};
  return {(packed[group + 4] & 15) | (packed[group - 4] >> 6) << 4,
          (packed[group + 4] >> 4) | (packed[group] >> 6) << 4};
}

template <class Block>  // Q4_K or Q5_K
  requires requires { Block::dmin; }
void decode_block(const Block& block, float* weights) {
  for (int group = 0; group < 8; ++group) {
    const auto [scale, min] = scale_and_min(block.scales, group);
    const float step = f16_to_float(block.d) * scale;
    const float offset = f16_to_float(block.dmin) * min;
    for (int i = 0; i < 32; ++i) {
      int code = (block.nibbles[group / 2 * 32 + i] >> (group % 2 * 4)) & 15;
      if constexpr (requires { block.high; }) code += 16 * ((block.high[i] >> group) & 1);
      weights[group * 32 + i] = step * code - offset;
    }
  }
}

void decode_block(const BlockQ6K& block, float* weights) {
  const float d = f16_to_float(block.d);
  for (int half = 0; half < 2; ++half) {
    for (int i = 0; i < 128; ++i) {
      const int low = nibble<64>(block.nibbles + 64 * half, i);
      const int high = (block.high[32 * half + i % 32] >> (i / 32 * 2)) & 3;
      const int index = 128 * half + i;
      const int scale = block.scales[index / 16];
      weights[index] = d * scale * (low + 16 * high - 32);
    }
  }
}

void decode_block(const BlockIq4Xs& block, float* weights) {
  for (int group = 0; group < 8; ++group) {
    const int scale =
        bit_field<4>(block.scale_nibbles, group) + 16 * bit_field<2>(block.scale_pairs, group);
    const float step = f16_to_float(block.d) * (scale - 32);
    for (int i = 0; i < 32; ++i) {
      weights[32 * group + i] = step * iq4_values[nibble<16>(block.nibbles + 16 * group, i)];
    }
  }
}

/// The grid types' scales stand for odd numbers.
float odd_multiple(uint16_t d, int scale) {
  return f16_to_float(d) * (2 * scale + 1);
}

void decode_iq1_entry(int index, float step, bool lowered, float* weights) {
  const int shift = lowered ? -1 : 1;
  for (int i = 0; i < 8; ++i) weights[i] = step * (iq1_grid.entries[index][i] - 8 + shift) / 8;
}

void decode_block(const BlockIq1S& block, float* weights) {
  for (int run = 0; run < 32; ++run) {
    const int word = block.high[run / 4];
    const int index = block.indices[run] + 256 * ((word >> (run % 4 * 3)) & 7);
    decode_iq1_entry(index, odd_multiple(block.d, (word >> 12) & 7), word >> 15, weights + 8 * run);
  }
}

void decode_block(const BlockIq1M& block, float* weights) {
  uint16_t d = 0;
  for (int i = 0; i < 4; ++i) d |= block.scales[i] >> 12 << (4 * i);
  for (int run = 0; run < 32; ++run) {
    const int high = bit_field<4>(block.high, run);
    const int scale = (block.scales[run / 8] >> (run / 2 % 4 * 3)) & 7;
    decode_iq1_entry(block.indices[run] + 256 * (high & 7), odd_multiple(d, scale), high >> 3,
                     weights + 8 * run);
  }
}

template <int width>
void decode_signed_entry(const uint8_t (&entry)[width], float step, unsigned signs,
                         float* weights) {
  for (int i = 0; i < width; ++i) weights[i] = step * ((signs >> i) & 1 ? -entry[i] : entry[i]);
}

/// Eight sign bits from the low seven of `bits`.
unsigned with_parity(unsigned bits) {
  return (bits & 127) | (std::popcount(bits & 127) % 2) << 7;
}

void decode_block(const BlockIq2Xxs& block, float* weights) {
  for (int run = 0; run < 32; ++run) {
    const auto& group = block.groups[run / 4];
    const auto word = std::bit_cast<uint32_t>(group.signs_and_scale);
    decode_signed_entry(iq2_xxs_grid.entries[group.indices[run % 4]],
                        odd_multiple(block.d, word >> 28) / 8, with_parity(word >> (run % 4 * 7)),
                        weights + 8 * run);
  }
}

void decode_block(const BlockIq2Xs& block, float* weights) {
  for (int run = 0; run < 32; ++run) {
    decode_signed_entry(iq2_xs_grid.entries[block.entries[run] & 511],
                        odd_multiple(block.d, bit_field<4>(block.scales, run / 2)) / 8,
                        with_parity(block.entries[run] >> 9), weights + 8 * run);
  }
}

void decode_block(const BlockIq2S& block, float* weights) {
  for (int run = 0; run < 32; ++run) {
    const int index = block.indices[run] + 256 * bit_field<2>(block.high, run);
    decode_signed_entry(iq2_s_grid.entries[index],
                        odd_multiple(block.d, bit_field<4>(block.scales, run / 2)) / 8,
                        block.signs[run], weights + 8 * run);
  }
}

void decode_block(const BlockIq3Xxs& block, float* weights) {
  for (int run = 0; run < 64; ++run) {
    const auto word = std::bit_cast<uint32_t>(block.signs_and_scales[run / 8]);
    const unsigned signs = with_parity(word >> (run / 2 % 4 * 7)) >> (run % 2 * 4);
    decode_signed_entry(iq3_xxs_grid.entries[block.indices[run]],
                        odd_multiple(block.d, word >> 28) / 4, signs, weights + 4 * run);
  }
}

void decode_block(const BlockIq3S& block, float* weights) {
  for (int run = 0; run < 64; ++run) {
    const int index = block.indices[run] + 256 * bit_field<1>(block.high, run);
    decode_signed_entry(iq3_s_grid.entries[index],
                        odd_multiple(block.d, bit_field<4>(block.scales, run / 8)),
                        bit_field<4>(block.signs, run), weights + 4 * run);
  }
}

template <class Block>
void decode_blocks(std::span<const std::byte> bytes, std::span<float> weights) {
  for (size_t i = 0; i < bytes.size() / sizeof(Block); ++i) {
    Block block;
    std::memcpy(&block, &bytes[i * sizeof block], sizeof block);
    decode_block(block, &weights[i * Block::weights]);
  }
}

template <class Bits>
void widen(std::span<const std::byte> bytes, std::span<float> weights, float (*to_float)(Bits)) {
  for (size_t i = 0; i < weights.size(); ++i) {
    Bits bits = 0;
    std::memcpy(&bits, &bytes[i * sizeof bits], sizeof bits);
    weights[i] = to_float(bits);
  }
}

}  // namespace

void decode(DType type, std::span<const std::byte> bytes, std::span<float> weights) {
  const size_t size = byte_size(type, std::ssize(weights));
  if (weights.size() % info(type).block_weights != 0 || bytes.size() < size) {
    fail("{} bytes of {} do not hold {} weights", bytes.size(), info(type).name, weights.size());
  }
  if (weights.empty()) return;
  bytes = bytes.first(size);
  switch (type) {
    case DType::F32:
      std::memcpy(weights.data(), bytes.data(), size);
      return;
    case DType::F16:
      return widen(bytes, weights, f16_to_float);
    case DType::BF16:
      return widen(bytes, weights, bf16_to_float);
    case DType::F8_E4M3:
      return widen(bytes, weights, e4m3_to_float);
    default:
      with_block_type(type, [&]<class Block>(const BlockType<Block>&) {
        decode_blocks<Block>(bytes, weights);
      });
  }
}

}  // namespace hearth
