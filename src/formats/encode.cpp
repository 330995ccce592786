#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "formats/block_types.h"
#include "formats/codec.h"
#include "formats/half.h"
#include "formats/quantize.h"

namespace hearth {
namespace {

/// Fills `size` bytes with the low four bits of twice as many codes, low halves first.
void pack_nibbles(const int8_t* codes, int size, uint8_t* bytes) {
  for (int i = 0; i < size; ++i) bytes[i] = (codes[i] & 15) | (codes[i + size] & 15) << 4;
}

template <size_t size>
Quantized<size> with_bias(Quantized<size> quantized, int bias) {
  for (int8_t& code : quantized.codes) code += bias;
  return quantized;
}

/// Q4_0, Q4_1, Q5_0 or Q5_1.
template <class Block>
void pack(const Quantized<32>& quantized, Block& block) {
  block.d = quantized.d;
  if constexpr (requires { block.m; }) block.m = quantized.m;
  pack_nibbles(quantized.codes.data(), 16, block.nibbles);
  if constexpr (requires { block.high; }) {
    for (int i = 0; i < 32; ++i) block.high[i / 8] |= (quantized.codes[i] >> 4) << (i % 8);
  }
}

/// Q4_K or Q5_K.
template <class Block>
void pack(const Quantized<256>& quantized, Block& block) {
  const auto& [d, m, scales, mins, codes] = quantized;
  block.d = d;
  block.dmin = m;
  for (int i = 0; i < 4; ++i) {
    block.scales[i] = scales[i] | (scales[i + 4] >> 4) << 6;
    block.scales[i + 4] = mins[i] | (mins[i + 4] >> 4) << 6;
    block.scales[i + 8] = (scales[i + 4] & 15) | (mins[i + 4] & 15) << 4;
    pack_nibbles(&codes[64 * i], 32, &block.nibbles[32 * i]);
  }
  if constexpr (requires { block.high; }) {
    for (int group = 0; group < 8; ++group) {
      for (int i = 0; i < 32; ++i) block.high[i] |= (codes[32 * group + i] >> 4) << group;
    }
  }
}

void encode_block(std::span<const float, 32> weights, BlockQ80& block) {
  // No code is -128, which the integer dot products could not negate.
  const Quantized<32> quantized = quantize_linear(weights, -127, 127);
  block.d = quantized.d;
  std::ranges::copy(quantized.codes, block.codes);
}

void encode_block(std::span<const float, 32> weights, BlockQ40& block) {
  pack(with_bias(quantize_linear(weights, -8, 7), 8), block);
}

void encode_block(std::span<const float, 32> weights, BlockQ50& block) {
  pack(with_bias(quantize_linear(weights, -16, 15), 16), block);
}

void encode_block(std::span<const float, 32> weights, BlockQ41& block) {
  pack(quantize_affine(weights, 15), block);
}

void encode_block(std::span<const float, 32> weights, BlockQ51& block) {
  pack(quantize_affine(weights, 31), block);
}

void encode_block(std::span<const float, 256> weights, BlockQ4K& block) {
  pack(quantize_affine_groups(weights, 15), block);
}

void encode_block(std::span<const float, 256> weights, BlockQ5K& block) {
  pack(quantize_affine_groups(weights, 31), block);
}

void encode_block(std::span<const float, 256> weights, BlockQ6K& block) {
  const Quantized<256> quantized = with_bias(quantize_linear_groups(weights, -32, 31), 32);
  block.d = quantized.d;
  std::ranges::copy(quantized.scales, block.scales);
  for (int half = 0; half < 2; ++half) {
    const int8_t* codes = &quantized.codes[128 * half];
    pack_nibbles(codes, 64, &block.nibbles[64 * half]);
    for (int i = 0; i < 128; ++i) block.high[32 * half + i % 32] |= (codes[i] >> 4) << (i / 32 * 2);
  }
}

template <class Block>
concept Encodable = requires(std::span<const float, Block::weights> weights, Block block) {
  encode_block(weights, block);
};

template <class Block>
void encode_blocks(std::span<const float> weights, std::span<std::byte> bytes) {
  if (!std::ranges::all_of(weights, [](float weight) { return std::isfinite(weight); })) {
    fail("cannot quantize weights that are infinite or NaN; download the model again");
  }
  for (size_t i = 0; i < weights.size() / Block::weights; ++i) {
    Block block{};
    encode_block(weights.subspan(i * Block::weights).template first<Block::weights>(), block);
    std::memcpy(&bytes[i * sizeof block], &block, sizeof block);
  }
}

uint16_t checked_f16(float weight) {
  constexpr float rounds_to_infinity = 65520;
  if (std::abs(weight) >= rounds_to_infinity && std::isfinite(weight)) {
    fail("the weight {} is too large for F16; use BF16 or F32", weight);
  }
  return float_to_f16(weight);
}

void narrow(std::span<const float> weights, std::span<std::byte> bytes,
            uint16_t (*to_bits)(float)) {
  for (size_t i = 0; i < weights.size(); ++i) {
    const uint16_t bits = to_bits(weights[i]);
    std::memcpy(&bytes[i * sizeof bits], &bits, sizeof bits);
  }
}

}  // namespace

void encode(DType type, std::span<const float> weights, std::span<std::byte> bytes) {
  const size_t size = byte_size(type, std::ssize(weights));
  if (weights.size() % info(type).block_weights != 0 || bytes.size() < size) {
    fail("{} weights do not fit {} bytes of {}", weights.size(), bytes.size(), info(type).name);
  }
  if (weights.empty()) return;
  if (type == DType::F16) return narrow(weights, bytes, checked_f16);
  if (type == DType::BF16) return narrow(weights, bytes, float_to_bf16);
  if (type == DType::F32) {
    std::memcpy(bytes.data(), weights.data(), size);
    return;
  }
  bool is_written = false;
  with_block_type(type, [&]<class Block>(const BlockType<Block>&) {
    if constexpr (Encodable<Block>) {
      encode_blocks<Block>(weights, bytes);
      is_written = true;
    }
  });
  if (!is_written)
    fail("Hearth reads {} but cannot write it; choose another type", info(type).name);
}

}  // namespace hearth
