#include "models/manifest.h"

namespace hearth {

Tensor WeightEntry::prepared() const {
  if (role == Role::Vector) return unpack_vectors(stored, layout);
  if (exponents) return unpack_mxfp4(stored, *exponents, layout);
  return layout.transposed ? unpack_transposed(stored, layout) : stored;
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
