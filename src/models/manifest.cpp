#include "models/manifest.h"

#include <algorithm>
#include <cstring>

#include "base/file.h"
#include "formats/codec.h"

namespace hearth {
namespace {

template <size_t ItemBytes>
void transpose(const std::byte* from, const Shape& to_shape, std::byte* to) {
  constexpr int64_t band = 32;  // source rows at a time, so that both sides stay in cache
  for (int64_t first = 0; first < to_shape.columns; first += band) {
    const int64_t end = std::min(first + band, to_shape.columns);
    for (int64_t row = 0; row < to_shape.rows; ++row) {
      for (int64_t column = first; column < end; ++column) {
        std::memcpy(to + (row * to_shape.columns + column) * ItemBytes,
                    from + (column * to_shape.rows + row) * ItemBytes, ItemBytes);
      }
    }
  }
}

}  // namespace

Tensor WeightEntry::prepared() const {
  const Region& source = stored.matrices[0];
  if (role == Role::Vector) {
    std::vector<float> values(shape.count());
    decode(stored.type, source.bytes(), values);
    return Tensor::from_floats(DType::F32, shape, values);
  }
  if (!transposed) return stored;
  std::vector<std::byte> bytes(stored.bytes());
  (stored.type == DType::F32 ? transpose<4> : transpose<2>)(source.bytes().data(), shape,
                                                            bytes.data());
  if (source.file() != nullptr)
    source.file()->release(source.bytes());  // or it would be resident twice
  return Tensor::contiguous(stored.type, shape, Region(std::move(bytes)));
}

uint64_t Manifest::weight_bytes() const {
  uint64_t bytes = 0;
  for (const WeightEntry& weight : weights) bytes += weight.stored.bytes();
  return bytes;
}

uint64_t Manifest::bytes_per_token() const {
  uint64_t bytes = 0;
  for (const WeightEntry& weight : weights) {
    if (weight.role == Role::Lookup) continue;
    const uint64_t size = weight.stored.bytes();
    bytes += weight.role == Role::Experts ? size / experts * experts_used : size;
  }
  return bytes;
}

}  // namespace hearth
