#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "formats/dtype.h"
#include "formats/metadata.h"

// The facts of the GGUF container that its reader and its writer share.

namespace hearth::gguf {

constexpr std::string_view magic = "GGUF";
constexpr uint32_t current_version = 3;
constexpr uint64_t default_alignment = 32;
constexpr std::string_view alignment_key = "general.alignment";

constexpr uint64_t round_up(uint64_t size, uint64_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

struct TensorType {
  std::optional<DType> dtype;  // empty if Hearth does not compute with it
  std::string_view name;
  int block_weights;
  int block_bytes;
};

/// Empty for an id that is retired, or newer than Hearth.
std::optional<TensorType> find_tensor_type(uint32_t id);

/// Calls `use` with a zero of the C++ type in which a file stores `type`, a number or a boolean.
template <class Use>
auto with_stored_type(Metadata::Type type, Use use) {
  using enum Metadata::Type;
  // clang-format off
  switch (type) {
    case I8:  return use(int8_t{});
    case U16: return use(uint16_t{});
    case I16: return use(int16_t{});
    case U32: return use(uint32_t{});
    case I32: return use(int32_t{});
    case U64: return use(uint64_t{});
    case I64: return use(int64_t{});
    case F32: return use(float{});
    case F64: return use(double{});
    default:  return use(uint8_t{});
  }
  // clang-format on
}

/// The type in which Metadata holds a stored number.
template <class Stored>
using Widened = std::conditional_t<std::is_floating_point_v<Stored>, double, int64_t>;

}  // namespace hearth::gguf
