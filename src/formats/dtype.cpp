#include "formats/dtype.h"

#include <array>

#include "base/error.h"
#include "formats/blocks.h"

namespace hearth {
namespace {

template <class Block>
constexpr DTypeInfo blocks_of(DType type, std::string_view name) {
  return {type, name, Block::weights, sizeof(Block)};
}

constexpr std::array dtypes{
    DTypeInfo{DType::F32, "F32", 1, 4},       DTypeInfo{DType::F16, "F16", 1, 2},
    DTypeInfo{DType::BF16, "BF16", 1, 2},     blocks_of<BlockQ80>(DType::Q8_0, "Q8_0"),
    blocks_of<BlockQ40>(DType::Q4_0, "Q4_0"), blocks_of<BlockQ41>(DType::Q4_1, "Q4_1"),
    blocks_of<BlockQ50>(DType::Q5_0, "Q5_0"), blocks_of<BlockQ51>(DType::Q5_1, "Q5_1"),
    blocks_of<BlockQ4K>(DType::Q4_K, "Q4_K"), blocks_of<BlockQ5K>(DType::Q5_K, "Q5_K"),
    blocks_of<BlockQ6K>(DType::Q6_K, "Q6_K"),
};

}  // namespace

std::span<const DTypeInfo> all_dtypes() {
  return dtypes;
}

const DTypeInfo& info(DType type) {
  for (const DTypeInfo& entry : dtypes) {
    if (entry.type == type) return entry;
  }
  fail("unknown weight type {}", static_cast<uint32_t>(type));
}

}  // namespace hearth
