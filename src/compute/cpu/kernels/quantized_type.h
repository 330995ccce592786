#pragma once

#include "compute/cpu/kernels/crossed_codes.h"
#include "formats/blocks.h"

// What the quantized types have in common. Each is read as weight = scale * code + offset, a span
// at a time, by an object that has:
//   group        how many weights share a scale and an offset
//   max_code     the largest code, or signed_codes, which have no offset
//   zero         the code that stands for 0, if every offset is -zero * scale; or else free_offsets
//   factors()    each group's scale, and then each group's offset
//   prepare()    works out what the span's codes need, and keeps it in the object
//   codes<i>()   codes 64 i to 64 i + 63, as bytes
//   dealt_codes  only if a run of 16 codes can be had in four bytes: see crossed_codes.h

namespace hearth::cpu::HEARTH_ISA {

/// The blocks of one span. In a row's last, short span, those past the end read as the last one.
template <class Block>
struct Blocks {
  const Block* first;
  int last = span_size / Block::weights - 1;

  HEARTH_INLINE const Block& operator[](int i) const { return first[min(i, last)]; }
};

template <int Group>
struct Factors {
  static constexpr int groups = span_size / Group;
  static constexpr int vectors = 2 * groups / lanes;
  Floats vector[vectors];
};

constexpr int free_offsets = -1;

template <class BlockType, int Group, int MaxCode, int Zero = free_offsets>
struct QuantizedType {
  using Block = BlockType;
  static constexpr int group = Group;
  static constexpr int max_code = MaxCode;
  static constexpr int zero = Zero;

  HEARTH_INLINE void prepare(Blocks<Block> /*b*/) {}
};

/// For a type whose values fill a signed byte: the code that stands for 0, and the largest.
constexpr int byte_zero = codes_must_be_unsigned ? 128 : 0;
constexpr int byte_max_code = codes_must_be_unsigned ? 255 : signed_codes;

HEARTH_INLINE Floats halves_of(float low, float high) {
  return keep_lanes(splat(low), 0, lanes / 2, high);
}

/// For weight = unit * scale * (code - Zero). The eight scales of groups of 32 are given twice.
template <int Group, int Zero>
HEARTH_INLINE Factors<Group> centred_factors(Floats scales, float unit = 1) {
  if constexpr (Group == 32) {
    return {scales * halves_of(unit, unit * -Zero)};
  } else {
    return {scales * splat(unit), scales * splat(unit * -Zero)};
  }
}

/// The lowest eight fields of a word, one to a lane, and the same again.
template <int Width>
HEARTH_INLINE Ints eight_fields(int32_t word) {
  const Ints positions = constant<int32_t, [](int lane) { return lane % 8 * Width; }>();
  return (splat(word) >> positions) & splat((1 << Width) - 1);
}

/// The values of 4-bit codes, plus Zero.
template <int Zero>
HEARTH_INLINE Ints values_of(const int8_t (&values)[16], Ints nibbles) {
  return look_up(Words4(read<Bytes16>(values) + uint8_t{Zero}), nibbles);
}

/// The activations' scales and sums that line up with Factors<Group>.
template <int Group>
HEARTH_INLINE const float* factors_of(const QuantizedSpan& span) {
  return Group == 32 ? span.by32 : span.by16;
}

}  // namespace hearth::cpu::HEARTH_ISA
