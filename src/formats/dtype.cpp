#include "formats/dtype.h"

#include <array>

#include "base/error.h"
#include "formats/block_types.h"

namespace hearth {
namespace {

constexpr auto dtypes = std::apply(
    []<class... Block>(const BlockType<Block>&... row) {
      return std::array{DTypeInfo{DType::F32, "F32", 1, 4}, DTypeInfo{DType::F16, "F16", 1, 2},
                        DTypeInfo{DType::BF16, "BF16", 1, 2},
                        DTypeInfo{row.type, row.name, Block::weights, sizeof(Block)}...};
    },
    block_types);

constexpr DTypeInfo f8_e4m3{DType::F8_E4M3, "F8_E4M3", 1, 1};

}  // namespace

std::span<const DTypeInfo> all_dtypes() {
  return dtypes;
}

const DTypeInfo& info(DType type) {
  for (const DTypeInfo& entry : dtypes) {
    if (entry.type == type) return entry;
  }
  if (type == f8_e4m3.type) return f8_e4m3;
  fail("unknown weight type {}", static_cast<uint32_t>(type));
}

}  // namespace hearth
