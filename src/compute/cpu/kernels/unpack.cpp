#include "compute/cpu/kernels/kernels.h"
#include "compute/cpu/kernels/weight_types.h"

namespace hearth::cpu::HEARTH_ISA {
namespace {

template <class Type>
[[gnu::flatten]] void unpack(const std::byte* row, int first, int width, UnpackedSpan& out) {
  using Block = typename Type::Block;
  const auto unpack_blocks = [&](Blocks<Block> blocks) HEARTH_INLINE_LAMBDA {
    Type reader;
    reader.prepare(blocks);
    for_constant<4>([&]<int Step>() HEARTH_INLINE_LAMBDA {
      out.codes[Step] = reader.template codes<Step>(blocks);
    });
    const auto factors = Type::factors(blocks);
    HEARTH_UNROLL for (int i = 0; i < factors.vectors; ++i) out.factors[i] = factors.vector[i];
  };
  const Block* start = reinterpret_cast<const Block*>(row) + first / Block::weights;
  if (Block::weights == span_size || width - first >= span_size) return unpack_blocks({start});
  unpack_blocks({start, (width - first) / Block::weights - 1});
}

void decode_quantized(const Unpacker& unpacker, const std::byte* row, int first, int end,
                      float* out) {
  const Ints code_bits = splat(unpacker.max_code == signed_codes ? -1 : 0xFF);
  for (int start = first; start < end; start += span_size) {
    UnpackedSpan span;
    unpacker.unpack(row, start, end, span);
    float factors[2 * lanes];
    std::memcpy(factors, span.factors, sizeof factors);
    const float* offsets = factors + span_size / unpacker.group;
    for (int i = 0; i < min(span_size, end - start); i += lanes) {
      const Ints codes = from_i8(read<Words4>(reinterpret_cast<const char*>(span.codes) + i));
      const int group = unpacker.group == 32 ? i / 32 : i / 16;
      store(out + (start - first) + i,
            fma(to_floats(codes & code_bits), splat(factors[group]), splat(offsets[group])));
    }
  }
}

template <class Type>
void decode_floats(const std::byte* items, int count, float* out) {
  int i = 0;
  for (; i + lanes <= count; i += lanes) store(out + i, Type::load(items + i * Type::item_bytes));
  if (i < count) store(out + i, load_tail<Type>(items + i * Type::item_bytes, count - i));
}

}  // namespace

Unpacker unpacker_of(DType type) {
  return with_type(type, []<class Type>(const Type&) {
    if constexpr (Quantized<Type>) {
      return Unpacker{Type::group, Type::max_code, Type::zero, unpack<Type>};
    } else {
      return Unpacker{};
    }
  });
}

void decode_part(DType type, const std::byte* row, int first, int count, float* out) {
  with_type(type, [&]<class Type>(const Type&) {
    if constexpr (Quantized<Type>) {
      decode_quantized(unpacker_of(type), row, first, first + count, out);
    } else {
      decode_floats<Type>(row + static_cast<size_t>(first) * Type::item_bytes, count, out);
    }
  });
}

void decode_row(DType type, const std::byte* row, int width, float* out) {
  for (int first = 0; first < width; first += span_size) {
    const int count = min(span_size, width - first);
    float padded[span_size];
    decode_part(type, row, first, count, padded);
    std::memcpy(out + first, padded, count * sizeof(float));
  }
}

}  // namespace hearth::cpu::HEARTH_ISA
