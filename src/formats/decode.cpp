#include <array>
#include <cstring>

#include "base/error.h"
#include "formats/blocks.h"
#include "formats/codec.h"
#include "formats/half.h"

namespace hearth {
namespace {

int bit(const uint8_t* bytes, int index) {
  return (bytes[index / 8] >> (index % 8)) & 1;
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
    weights[i] = d * (nibble<16>(block.nibbles, i) + 16 * bit(block.high, i) - 16);
  }
}

void decode_block(const BlockQ51& block, float* weights) {
  const float d = f16_to_float(block.d);
  const float m = f16_to_float(block.m);
  for (int i = 0; i < 32; ++i) {
    weights[i] = d * (nibble<16>(block.nibbles, i) + 16 * bit(block.high, i)) + m;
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

template <class Block>
void decode_blocks(std::span<const std::byte> bytes, std::span<float> weights) {
  for (size_t i = 0; i < bytes.size() / sizeof(Block); ++i) {
    Block block;
    std::memcpy(&block, &bytes[i * sizeof block], sizeof block);
    decode_block(block, &weights[i * Block::weights]);
  }
}

void widen(std::span<const std::byte> bytes, std::span<float> weights,
           float (*to_float)(uint16_t)) {
  for (size_t i = 0; i < weights.size(); ++i) {
    uint16_t bits = 0;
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
  // clang-format off
  switch (type) {
    case DType::F32:  std::memcpy(weights.data(), bytes.data(), size); return;
    case DType::F16:  return widen(bytes, weights, f16_to_float);
    case DType::BF16: return widen(bytes, weights, bf16_to_float);
    case DType::Q8_0: return decode_blocks<BlockQ80>(bytes, weights);
    case DType::Q4_0: return decode_blocks<BlockQ40>(bytes, weights);
    case DType::Q4_1: return decode_blocks<BlockQ41>(bytes, weights);
    case DType::Q5_0: return decode_blocks<BlockQ50>(bytes, weights);
    case DType::Q5_1: return decode_blocks<BlockQ51>(bytes, weights);
    case DType::Q4_K: return decode_blocks<BlockQ4K>(bytes, weights);
    case DType::Q5_K: return decode_blocks<BlockQ5K>(bytes, weights);
    case DType::Q6_K: return decode_blocks<BlockQ6K>(bytes, weights);
  }
  // clang-format on
}

}  // namespace hearth
