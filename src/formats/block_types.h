#pragma once

#include <string_view>
#include <tuple>

#include "formats/blocks.h"
#include "formats/dtype.h"

namespace hearth {

template <class Block>
struct BlockType {
  DType type;
  std::string_view name;
};

/// The quantized types. Each has a `decode_block`, and those that can be written an `encode_block`.
inline constexpr std::tuple block_types{
    BlockType<BlockQ80>{DType::Q8_0, "Q8_0"},
    BlockType<BlockQ40>{DType::Q4_0, "Q4_0"},
    BlockType<BlockQ41>{DType::Q4_1, "Q4_1"},
    BlockType<BlockQ50>{DType::Q5_0, "Q5_0"},
    BlockType<BlockQ51>{DType::Q5_1, "Q5_1"},
    BlockType<BlockQ4K>{DType::Q4_K, "Q4_K"},
    BlockType<BlockQ5K>{DType::Q5_K, "Q5_K"},
    BlockType<BlockQ6K>{DType::Q6_K, "Q6_K"},
    BlockType<BlockQ2K>{DType::Q2_K, "Q2_K"},
    BlockType<BlockQ3K>{DType::Q3_K, "Q3_K"},
    BlockType<BlockIq4Nl>{DType::IQ4_NL, "IQ4_NL"},
    BlockType<BlockIq4Xs>{DType::IQ4_XS, "IQ4_XS"},
    BlockType<BlockMxfp4>{DType::MXFP4, "MXFP4"},
    BlockType<BlockNvfp4>{DType::NVFP4, "NVFP4"},
    BlockType<BlockQ20>{DType::Q2_0, "Q2_0"},
    BlockType<BlockIq1S>{DType::IQ1_S, "IQ1_S"},
    BlockType<BlockIq1M>{DType::IQ1_M, "IQ1_M"},
    BlockType<BlockIq2Xxs>{DType::IQ2_XXS, "IQ2_XXS"},
    BlockType<BlockIq2Xs>{DType::IQ2_XS, "IQ2_XS"},
    BlockType<BlockIq2S>{DType::IQ2_S, "IQ2_S"},
    BlockType<BlockIq3Xxs>{DType::IQ3_XXS, "IQ3_XXS"},
    BlockType<BlockIq3S>{DType::IQ3_S, "IQ3_S"},
};

/// Calls `use` with the row of a quantized type.
template <class Use>
void with_block_type(DType type, const Use& use) {
  std::apply([&](const auto&... row) { ((row.type == type ? use(row) : void()), ...); },
             block_types);
}

}  // namespace hearth
