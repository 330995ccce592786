#pragma once

#include <cstdint>
#include <string_view>

// Hashes that are the same on every machine and in every build, as caches and checkpoints need.

namespace hearth::train {

/// FNV-1a. Pass an earlier result to go on from it.
constexpr uint64_t hash_bytes(std::string_view bytes, uint64_t hash = 0xCBF29CE484222325) {
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001B3;
  return hash;
}

/// Output number `counter` of SplitMix64.
constexpr uint64_t random_at(uint64_t seed, uint64_t counter) {
  uint64_t x = seed + (counter + 1) * 0x9E3779B97F4A7C15;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

}  // namespace hearth::train
