#pragma once

#include "compute/cpu/kernels/kernels.h"
#include "compute/cpu/kernels/weight_types.h"
#include "compute/operations.h"

// The pages of a K/V cache, as CachedHead lays them out.

namespace hearth::cpu::HEARTH_ISA {

/// Signed bytes, read like a float type.
struct ByteCodes {
  static constexpr int item_bytes = 1;
  HEARTH_INLINE static Floats load(const void* from) {
    // Spelled lane by lane, this becomes one widening load a register, where from_i8 shuffles.
    Ints codes;
    HEARTH_UNROLL for (int i = 0; i < parts; ++i) {
      const int8_t* bytes = static_cast<const int8_t*>(from) + i * register_lanes;
      codes.part[i] = [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
        return IntRegister{bytes[Lane]...};
      }(std::make_integer_sequence<int, register_lanes>());
    }
    return to_floats(codes);
  }
};

template <class Type>
constexpr bool has_scales = Type::item_bytes == 1;

/// Calls body.template operator()<Type>() with the type that reads such a cache.
template <class Body>
HEARTH_INLINE void with_cache_type(CacheType type, Body body) {
  switch (type) {
    case CacheType::F32:
      return body.template operator()<F32>();
    case CacheType::F16:
      return body.template operator()<F16>();
    case CacheType::Int8:
      return body.template operator()<ByteCodes>();
  }
}

template <class Type>
struct HeadPage {
  std::byte* keys;
  std::byte* values;
  float* key_scales = nullptr;
  float* value_scales = nullptr;
};

/// The page that holds token `index`.
template <class Type>
HEARTH_INLINE HeadPage<Type> page_of(const CachedHead& head, int index) {
  const size_t bytes = size_t{page_tokens} * head.size * Type::item_bytes;
  std::byte* keys = head.first_page + head.page_table[index / page_tokens] * head.page_stride;
  if constexpr (has_scales<Type>) {
    auto* scales = reinterpret_cast<float*>(keys + 2 * bytes);
    return {keys, keys + bytes, scales, scales + page_tokens};
  } else {
    return {keys, keys + bytes};
  }
}

}  // namespace hearth::cpu::HEARTH_ISA
